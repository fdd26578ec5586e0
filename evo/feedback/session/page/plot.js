// A line chart of scores, by step or by episode.

const LEFT = 42, RIGHT = 302, TOP = 10, BOTTOM = 98;
const MAX_POINTS = 600;

export const formatNumber = new Intl.NumberFormat("en", { maximumFractionDigits: 2 }).format;

// The x value of `scores[0]` is `firstX`. With more than `maxMarkers` scores, only the last has a marker.
export function drawPlot(svg, scores, { firstX, maxMarkers }) {
  const minScore = scores.reduce((a, b) => Math.min(a, b));
  const maxScore = scores.reduce((a, b) => Math.max(a, b));
  const ticks = computeAxisTicks(minScore, maxScore);
  const maxIndex = Math.max(scores.length - 1, 4), stride = Math.ceil(scores.length / MAX_POINTS);
  const x = (index) => LEFT + 6 + (index / maxIndex) * (RIGHT - LEFT - 6);
  const y = (score) => BOTTOM - ((score - ticks[0]) / (ticks.at(-1) - ticks[0])) * (BOTTOM - TOP);
  const points = scores.flatMap((score, index) =>
    index % stride === 0 || index === scores.length - 1 ? [[x(index), y(score)]] : []);
  svg.replaceChildren(
    ...ticks.flatMap((tick) => [
      createSvgElement("line", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
      createSvgElement("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, formatNumber(tick)),
    ]),
    ...[0, Math.floor(maxIndex / 2), maxIndex].map((index) =>
      createSvgElement("text", { x: x(index), y: BOTTOM + 17, "text-anchor": "middle" }, formatNumber(firstX + index))),
    createSvgElement("polyline", { points: points.join(" ") }),
    ...points.slice(points.length > maxMarkers ? -1 : 0).map(([cx, cy]) => createSvgElement("circle", { cx, cy, r: 3 })),
  );
}

// Return about five round axis values that cover [low, high].
function computeAxisTicks(low, high) {
  if (low === high) [low, high] = [low - 1, high + 1];
  const targetSpacing = (high - low) / 4, power = 10 ** Math.floor(Math.log10(targetSpacing));
  const spacing = power * [1, 2, 5, 10].find((multiple) => power * multiple >= targetSpacing);
  const firstIndex = Math.floor(low / spacing);
  return Array.from({ length: Math.ceil(high / spacing) - firstIndex + 1 }, (_, index) => (firstIndex + index) * spacing);
}

function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}
