// DOM construction and number formatting. Strings only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);

function decodeData(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await decodeData(byId("data").textContent);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const setAttributes = (element, attributes) => populateElement(element, attributes, []);

const EXACT_DIGITS = 40;
const createNumberFormat = (options) =>
  new Intl.NumberFormat("en", { signDisplay: "negative", roundingMode: "halfEven", ...options }).format;
const formatInteger = createNumberFormat({ maximumFractionDigits: 0 });
const formatOneDecimal = createNumberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const formatTwoDigits = createNumberFormat({ maximumSignificantDigits: 2 });
const formatThreeDigits = createNumberFormat({ maximumSignificantDigits: 3 });
const formatCompact = createNumberFormat({ notation: "compact", maximumSignificantDigits: 3 });
const isExtreme = (value) => value !== 0 && (Math.abs(value) >= 1e9 || Math.abs(value) < 1e-5);

const formatCount = (value) => formatCompact(value).replace("K", "k");

function formatNumber(value) {
  if (value == null) return "undefined";
  if (isExtreme(value)) return value.toExponential(1);
  const format =
    Math.abs(value) >= 100 ? formatInteger : Math.abs(value) >= 1 ? formatOneDecimal : formatTwoDigits;
  // Round the exact binary value, as Python does for the tables, and not its shortest decimal form.
  return format(value.toPrecision(EXACT_DIGITS));
}

const formatShort = (value) =>
  value && Math.abs(value) < 0.000999
    ? Number(value.toPrecision(3)).toExponential()
    : formatThreeDigits(value);
const formatSigned = (value) => (value > 0 ? "+" : "") + formatNumber(value);

/** Return [min, max], ignoring nulls. `Math.min(...values)` would overflow the stack on a large run. */
function computeExtent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 0];
}

function computePaddedExtent(values) {
  const [low, high] = computeExtent(values);
  const padding = (high - low) / 25 || Math.abs(high) / 10 || 1;
  return [low - padding, high + padding];
}

const computeMaxAbs = (values) => Math.max(...computeExtent(values).map(Math.abs));
