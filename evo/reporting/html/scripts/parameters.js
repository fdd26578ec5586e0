// Search fitness against each hyperparameter and reward weight that differs between candidates.

const PAGE_CHARTS = 12;
const JITTER_WIDTH = 0.5;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Return the keys of `maps`, most frequent first. */
function listKeysByFrequency(maps) {
  const counts = new Map();
  for (const map of maps) for (const key of map.keys()) counts.set(key, (counts.get(key) ?? 0) + 1);
  return [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
}

/** Return each varying parameter's `title`, and `getValue(candidate)`. A term that a reward lacks has weight 0. */
function listParameters() {
  const { logTerms, logHyperparameters, defaults } = data.parameters;
  const settings = candidates.map(
    ({ hyperparameters }) => new Map(Object.entries({ ...defaults, ...hyperparameters })),
  );
  const weights = candidates.map(getTerms).map(parseWeights);
  const parameters = [
    ...listKeysByFrequency(settings).map((name) => ({
      title: name,
      quantity: "value",
      isLog: logHyperparameters.includes(name),
      getValue: ({ order }) => settings[order].get(name),
    })),
    ...listKeysByFrequency(weights).map((term) => ({
      title: term,
      quantity: "weight",
      isLog: logTerms.includes(term),
      getValue: ({ order }) => weights[order].get(term) ?? 0,
    })),
  ];
  return parameters.filter(({ getValue }) => {
    const firstValue = formatValue(getValue(candidates[0]));
    return candidates.some((candidate) => formatValue(getValue(candidate)) !== firstValue);
  });
}

/** Return a point at the median `y` of each distinct `position`. */
function listMedianPoints(points) {
  return [...new Set(points.map(({ position }) => position))].map((x) => {
    const values = points
      .filter(({ position }) => position === x)
      .map(({ y }) => y)
      .sort((a, b) => a - b);
    return { x, y: (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2 };
  });
}

function createParameterCard({ title, quantity, isLog, getValue }, goal, rung) {
  const definingCandidates = candidates.filter((candidate) => getValue(candidate) !== undefined);
  const distinctValues = new Map(
    definingCandidates.map(getValue).map((value) => [formatValue(value), value]),
  );
  const axis = buildParameterAxis([...distinctValues.values()], isLog);
  const describePoint = ({ candidate, y }) =>
    `fitness ${formatNumber(y)} at ${quantity} ${formatValue(getValue(candidate))}`;

  function toPoint(candidate) {
    const position = axis.getPosition(getValue(candidate));
    const jitter = axis.isDiscrete ? JITTER_WIDTH * (((candidate.order * GOLDEN_RATIO) % 1) - 0.5) : 0;
    return { candidate, position, x: position + jitter, y: getFitness(candidate, goal, rung) };
  }

  function buildFigure() {
    const points = definingCandidates.map(toPoint).filter(({ y }) => y != null);
    const medianMarker = { symbol: "line-ew", size: 22, line: { color: getColor("standard"), width: 2.5 } };
    const traces = [
      buildCandidateTrace(points, { color: getColor("survivor"), size: 6, opacity: 0.45 }, describePoint),
      buildMarkerTrace(axis.isDiscrete ? listMedianPoints(points) : [], medianMarker),
      buildBestTrace(points, [goal], describePoint),
    ];
    return { traces, layout: { xaxis: axis.layout } };
  }

  const titles = {
    xTitle: `${quantity}${axis.note}`,
    yTitle: formatGoalTitle(data.goals[goal]),
    height: 190,
  };
  return html("div", { class: "card" }, html("h3", {}, title), createChart(titles, buildFigure));
}

function initializeParameters(section) {
  const parameters = listParameters();
  if (!parameters.length) {
    for (const element of [section, document.querySelector(`nav [href='#${section.id}']`)]) element.remove();
    return;
  }
  const offsets = [...parameters.keys()].filter((index) => index % PAGE_CHARTS === 0);
  const formatPage = (offset) => `${offset + 1} to ${Math.min(offset + PAGE_CHARTS, parameters.length)}`;
  const goalChoice = createChoice("parameter-goal", "Goal", goalNames);
  const rungChoice = createRungChoice("parameter-rung");
  const pageChoice = createChoice("parameter-page", "Charts", offsets.map(formatPage));
  populateElement(byId("parameter-choices"), {}, [
    goalNames.length > 1 && goalChoice.element,
    rungChoice.element,
    offsets.length > 1 && pageChoice.element,
  ]);
  watchView("parameters", ["parameter-goal", "parameter-rung", "parameter-page"], () => {
    const [goal, rung, offset] = [
      goalChoice.getIndex(),
      rungChoice.getIndex(),
      offsets[pageChoice.getIndex()],
    ];
    const cards = candidates.some((candidate) => getFitness(candidate, goal, rung) != null)
      ? parameters
          .slice(offset, offset + PAGE_CHARTS)
          .map((parameter) => createParameterCard(parameter, goal, rung))
      : [html("p", { class: "card absent" }, "No candidate has a score at this rung.")];
    byId("parameter-charts").replaceChildren(...cards);
  });
}

if (byId("parameters")) initializeParameters(byId("parameters"));
