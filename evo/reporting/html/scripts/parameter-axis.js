// The x axis of a weight or hyperparameter. An axis has a `note`, `getPosition(value)` and a Plotly `layout`.

const MAX_DISCRETE_VALUES = 7;
const MAX_TICK_LENGTH = 14;
const MAX_AXIS_CHARACTERS = 40;
const MAX_LOG_TICKS = 7;
const MIN_LOG_RATIO = 10;

const formatParameter = (value) => (typeof value === "number" ? formatShort(value) : formatValue(value));

function buildTicks(values, getPosition) {
  const truncateLabel = (text) =>
    text.length > MAX_TICK_LENGTH ? `${text.slice(0, MAX_TICK_LENGTH)}…` : text;
  const ticktext = values.map((value) => escapeMarkup(truncateLabel(formatParameter(value))));
  const tickangle =
    ticktext.length * computeMaxAbs(ticktext.map(({ length }) => length)) > MAX_AXIS_CHARACTERS ? -45 : 0;
  return { tickvals: values.map(getPosition), ticktext, tickangle };
}

function buildDiscreteAxis(values) {
  const indices = new Map(values.map((value, index) => [formatValue(value), index]));
  const getPosition = (value) => indices.get(formatValue(value));
  const layout = { ...buildTicks(values, getPosition), range: [-0.5, values.length - 0.5] };
  return { note: "", isDiscrete: true, getPosition, layout };
}

/** A symmetric log axis, since Plotly's log axis drops zero and negative values. Zero is one tick from either side. */
function buildLogAxis(values, magnitudes) {
  const signs = [...new Set(values.map(Math.sign))];
  const [low, high] = [Math.floor(Math.log10(magnitudes[0])), Math.ceil(Math.log10(magnitudes.at(-1)))];
  const sideCount = signs.filter(Boolean).length;
  const stride = Math.ceil(((high - low + 1) * sideCount) / MAX_LOG_TICKS);
  const getPosition = (value) => value && Math.sign(value) * (Math.log10(Math.abs(value)) - low + stride);
  const powers = Array.from(
    { length: Math.ceil((high - low) / stride) + 1 },
    (_, index) => 10 ** (low + index * stride),
  );
  const factors = (high - low) * sideCount <= 2 ? [1, 2, 5] : [1];
  const ticks = powers.flatMap((power) => factors.map((factor) => factor * power));
  const tickValues = signs.flatMap((sign) => (sign ? ticks.map((tick) => sign * tick) : [0]));
  return { note: ", log scale", getPosition, layout: buildTicks(tickValues, getPosition) };
}

/** Return an axis for distinct `values`. It is logarithmic if `isLog`, or if a quarter of them would crowd near 0. */
function buildParameterAxis(values, isLog) {
  if (values.some((value) => typeof value !== "number")) {
    const collator = new Intl.Collator("en", { numeric: true });
    return buildDiscreteAxis(values.toSorted((a, b) => collator.compare(formatValue(a), formatValue(b))));
  }
  if (!isLog && values.length <= MAX_DISCRETE_VALUES)
    return buildDiscreteAxis(values.toSorted((a, b) => a - b));
  const magnitudes = values
    .filter(Boolean)
    .map(Math.abs)
    .sort((a, b) => a - b);
  const lowerQuartile = magnitudes[Math.floor(magnitudes.length / 4)];
  if (isLog || magnitudes.at(-1) >= MIN_LOG_RATIO * lowerQuartile) return buildLogAxis(values, magnitudes);
  return { note: "", getPosition: (value) => value, layout: {} };
}
