// Pong's reward by the ball's position on the court.

const HEATMAP_OPACITY = 0.7;

function buildHeatmapFigure(values, { columns, rows }, limit) {
  const z = Array.from({ length: rows }, (_, row) => values.slice(row * columns, (row + 1) * columns));
  const [dx, dy] = [2 / columns, 2 / rows];
  const trace = {
    type: "heatmap",
    ...{ z, dx, dy, x0: dx / 2 - 1, y0: dy / 2 - 1, zmin: -limit, zmax: limit },
    colorscale: buildRewardColorScale("card"),
    opacity: HEATMAP_OPACITY,
    showscale: false,
    ...enableTooltips(([row, column]) => ({ text: `${formatSigned(z[row][column])} per step` })),
  };
  const buildPaddle = (side) => ({
    x0: side * PADDLE.x - PADDLE.width / 2,
    x1: side * PADDLE.x + PADDLE.width / 2,
    y0: -PADDLE.height / 2,
    y1: PADDLE.height / 2,
    fillcolor: getColor(side > 0 ? "survivor" : "quiet"),
    line: { width: 0 },
  });
  const layout = {
    margin: { t: 0, r: 0, b: 0, l: 0 },
    xaxis: { visible: false, fixedrange: true, range: [-1, 1] },
    yaxis: { visible: false, fixedrange: true, range: [1, -1] },
    shapes: [-1, 1].map(buildPaddle),
  };
  return { traces: [trace], layout, config: { displayModeBar: false } };
}

function createHeatmap({ title, values }, grid, limit) {
  const [low, high] = computeExtent(values);
  const range =
    low === high ? `${formatSigned(low)} everywhere` : `${formatSigned(low)} to ${formatSigned(high)}`;
  const gaps = values.includes(null) ? ", and undefined at some positions" : "";
  return html(
    "figure",
    {},
    createPlot(`${title}: ${range}`, () => buildHeatmapFigure(values, grid, limit || 1)),
    html("figcaption", {}, html("b", {}, title), ` ${range}${gaps}`),
  );
}

function showHeatmaps(heatmap) {
  const limit = computeMaxAbs(heatmap.maps.flatMap(({ values }) => values));
  const gradient = html("span", { style: `opacity: ${HEATMAP_OPACITY}` });
  const scale = html("div", { class: "reward-scale" }, formatSigned(-limit), gradient, formatSigned(limit));
  byId("heatmaps").replaceChildren(...heatmap.maps.map((map) => createHeatmap(map, heatmap, limit)));
  byId("heatmap-scale").replaceChildren(limit ? scale : "");
}
