// The replay scene for any environment: the trajectory of two features, colored by each step's reward.

/** Return a Plotly color scale for rewards, with the color named `neutralColor` at 0. */
const buildRewardColorScale = (neutralColor) => [
  [0, getColor("negative")],
  [0.5, getColor(neutralColor)],
  [1, getColor("positive")],
];

function buildStepTrace(points, rewards) {
  const describePoint = ({ step }) => ({
    text: `step ${step + 1}${rewards ? `: reward ${formatSigned(rewards[step])}` : ""}`,
  });
  if (!rewards) return buildMarkerTrace(points, { color: getColor("baseline"), size: 4 }, describePoint);
  // The 90th percentile: with the maximum, one large terminal reward would wash out every other step.
  const percentile = rewards.map(Math.abs).sort((a, b) => a - b)[Math.floor(0.9 * rewards.length)];
  const limit = percentile || computeMaxAbs(rewards) || 1;
  const color = points.map(({ step }) => rewards[step] ?? 0);
  const marker = { color, colorscale: buildRewardColorScale("rule"), cmin: -limit, cmax: limit, size: 7 };
  return buildMarkerTrace(points, marker, describePoint);
}

function createPathScene({ features, rewards }) {
  const names = features.map(([name]) => name);
  const choices = ["x", "y"].map((axis, index) =>
    createChoice(`${axis}-axis`, `${axis} axis`, names, {
      defaultIndex: Math.min(index, names.length - 1),
      isMenu: true,
    }),
  );
  const [container, marker] = [html("div"), html("div", { class: "marker" })];
  let [currentStep, moveMarker] = [0, () => {}];

  watchView("trajectory", ["x-axis", "y-axis"], () => {
    const [[xTitle, xValues], [yTitle, yValues]] = choices.map((choice) => features[choice.getIndex()]);
    const allPoints = xValues.map((x, step) => ({ x, y: yValues[step], step }));
    const points = allPoints.filter(({ x, y }) => x != null && y != null);
    const [xRange, yRange] = [xValues, yValues].map(computePaddedExtent);
    const margin = { t: 8, r: 14, b: 24, l: 52 };
    const chart = createChart({ xTitle, yTitle, height: 280 }, () => ({
      traces: [
        buildLineTrace([points], { color: addOpacity(getColor("baseline"), 0.4), width: 1 }),
        buildStepTrace(points, rewards[0]?.values),
      ],
      layout: {
        margin,
        xaxis: { range: xRange, fixedrange: true, automargin: false },
        yaxis: { range: yRange, fixedrange: true, automargin: false },
      },
      config: { displayModeBar: false },
    }));
    // The marker is an overlay on fixed axes, since Plotly is too slow to redraw in every animation frame.
    const inset = `inset: ${margin.t}px ${margin.r}px ${margin.b}px ${margin.l}px`;
    chart.querySelector(".figure").append(html("div", { class: "overlay", style: inset }, marker));
    const toPercent = (value, [low, high]) => `${(100 * (value - low)) / (high - low)}%`;
    moveMarker = () => {
      const { x, y } = allPoints[currentStep];
      marker.hidden = x == null || y == null;
      Object.assign(marker.style, { left: toPercent(x, xRange), bottom: toPercent(y, yRange) });
    };
    moveMarker();
    container.replaceChildren(chart);
  });

  const controls = html(
    "div",
    { class: "controls" },
    choices.map(({ element }) => element),
  );
  return {
    element: html("div", {}, controls, container),
    initialStep: 0,
    show(time) {
      currentStep = Math.floor(time);
      moveMarker();
    },
  };
}
