// Learning curves with their intervals. The legend switches each on and off.

const SERIES_COLOR_COUNT = 7;
const MAX_CURVE_MARKERS = 12;

function buildCurveTraces({ name, points, colorName }, xTitle) {
  if (!points.length) return [];
  const color = getColor(colorName);
  const toPoints = (key) => points.map((point) => ({ x: point.steps, y: point[key] }));
  function describePoint(index) {
    const [mean, low, high] = ["mean", "low", "high"].map((key) => formatNumber(points[index][key]));
    return {
      text: `${name}: ${mean} (${low} to ${high})\nafter ${formatCount(points[index].steps)} ${xTitle}`,
    };
  }
  return [
    {
      name: "interval",
      ...buildLineTrace([[...toPoints("low"), ...toPoints("high").reverse()]], { width: 0 }),
      fill: "toself",
      fillcolor: addOpacity(color, 0.13),
    },
    {
      name: "mean",
      ...toCoordinates(toPoints("mean")),
      mode: points.length <= MAX_CURVE_MARKERS ? "lines+markers" : "lines",
      line: { color, width: 2 },
      ...enableTooltips(describePoint),
    },
  ];
}

const buildPublishedLines = ({ published = [], colorName }) =>
  published.map((level) => ({
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: level,
    y1: level,
    line: { color: getColor(colorName), dash: "dash", width: 1.5 },
  }));

/** The view's key for a curve is set if its visibility differs from the default. */
function addCurves(container, chartIndex) {
  const { lines: curves, ...axes } = JSON.parse(container.dataset.curves);
  const isShown = ({ key, hidden = false }) => readView().has(key) === hidden;
  curves.forEach((curve, index) => {
    const isBaseline = ["standard", "baseline"].includes(curve.role);
    curve.colorName = isBaseline ? curve.role : `series-${index % SERIES_COLOR_COUNT}`;
    curve.key = `curve-${chartIndex}-${index}`;
    curve.checkbox = html("input", {
      type: "checkbox",
      autocomplete: "off",
      style: `accent-color: var(--${curve.colorName})`,
      onchange: () => updateView({ [curve.key]: !readView().has(curve.key) && "toggled" }),
    });
  });
  const chart = createChart(axes, () => {
    const shownCurves = curves.filter(isShown).reverse();
    return {
      traces: shownCurves.flatMap((curve) => buildCurveTraces(curve, axes.xTitle)),
      layout: { xaxis: { rangemode: "tozero" }, shapes: shownCurves.flatMap(buildPublishedLines) },
    };
  });
  const legend = curves.map(({ checkbox, name }) => html("label", {}, checkbox, name));
  container.append(html("div", { class: "legend" }, legend), chart);
  const keys = curves.map(({ key }) => key);
  watchView(`curves ${chartIndex}`, keys, () => {
    for (const curve of curves) curve.checkbox.checked = isShown(curve);
    invalidatePlot(chart.querySelector(".figure"));
  });
}

document.querySelectorAll("[data-curves]").forEach(addCurves);
