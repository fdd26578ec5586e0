// Plotly charts, drawn when they near the viewport, in the page's colors and at their container's width.
// Axis titles, legends and tooltips are DOM text, which wraps and is never parsed as markup.

// On a touch screen a drag scrolls the page instead.
const IS_ZOOM_ENABLED = matchMedia("(pointer: fine)").matches;
const PLOTLY_CONFIG = {
  displayModeBar: IS_ZOOM_ENABLED && "hover",
  displaylogo: false,
  modeBarButtons: [["resetScale2d"]],
  showTips: false,
  typesetMath: false,
};
const MAX_POINTS = 1000;
const OVERLAP_GRID = { columnCount: 70, rowCount: 50 };
const figureBuilders = new WeakMap();

/** Return a CSS variable's color as #rrggbb. Plotly does not resolve variables. */
const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const addOpacity = (color, opacity) => color + Math.round(255 * opacity).toString(16);
const escapeMarkup = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function buildTemplate() {
  const axis = {
    gridcolor: getColor("rule"),
    zeroline: false,
    // Automatic angles and margins depend on each other, and can oscillate.
    tickangle: 0,
    ticklabelstandoff: 4,
    separatethousands: true,
  };
  return {
    data: { scatter: [{ hoverinfo: "skip" }] },
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: getColor("quiet") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      modebar: { bgcolor: getColor("card"), color: getColor("quiet"), activecolor: getColor("ink") },
      margin: { t: 8, r: 14, b: 24, l: 36 },
      showlegend: false,
      hovermode: "closest",
      dragmode: IS_ZOOM_ENABLED && "zoom",
      xaxis: { ...axis, automargin: "bottom" },
      yaxis: { ...axis, automargin: "left" },
    },
  };
}

function handlePointEvents(plot) {
  const getTarget = ({ points: [point] }) => point.data.meta.describePoint(point.pointNumber);
  function showTarget(event) {
    const { text, candidate } = getTarget(event);
    // A tap shows the value, so on a touch screen the history needs a link of its own.
    showTooltip(text, pointer.isTouch && candidate ? createCandidateLink(candidate, "Open its history") : "");
  }
  plot.on("plotly_hover", showTarget);
  plot.on("plotly_unhover", () => pointer.isTouch || hideTooltip());
  plot.on("plotly_click", (event) => {
    const { candidate } = getTarget(event);
    if (candidate && !pointer.isTouch) updateView({ candidate: candidate.id });
    else showTarget(event);
  });
}

function drawPlot(plot) {
  if (!plot.clientWidth) return;
  const { traces, layout, config } = figureBuilders.get(plot)();
  const [isNew, width, height] = [!plot.data, plot.clientWidth, plot.clientHeight];
  const template = buildTemplate();
  Plotly.react(plot, traces, { template, width, height, ...layout }, { ...PLOTLY_CONFIG, ...config });
  if (isNew && !config?.staticPlot) handlePointEvents(plot);
  plot.ariaBusy = null;
}

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      visibilityObserver.unobserve(target);
      if (target.ariaBusy) drawPlot(target);
    }
  },
  { rootMargin: "200px" },
);

/** Redraw `plot` when it is next near the viewport. */
function invalidatePlot(plot) {
  plot.ariaBusy = true;
  visibilityObserver.observe(plot);
}

const sizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (!target.isConnected) {
      for (const observer of [sizeObserver, visibilityObserver]) observer.unobserve(target);
      Plotly.purge(target);
    } else if (target.layout?.width !== target.clientWidth) invalidatePlot(target);
  }
});

/** Return the element of a plot, which CSS sizes. `buildFigure()` returns `traces`, `layout` and optionally `config`. */
function createPlot(label, buildFigure, attributes = {}) {
  const plot = html("div", { class: "figure", role: "img", "aria-label": label, ...attributes });
  figureBuilders.set(plot, buildFigure);
  sizeObserver.observe(plot);
  invalidatePlot(plot);
  return plot;
}

/** Return a plot with its axis titles. */
function createChart({ xTitle, yTitle, height = 240 }, buildFigure) {
  return html(
    "div",
    { class: "chart" },
    html("div", { class: "axis-title" }, yTitle),
    createPlot(`${yTitle}, by ${xTitle}`, buildFigure, { style: `height: ${height}px` }),
    html("div", { class: "axis-title across" }, xTitle),
  );
}

/** Return the attributes that give a trace tooltips. `describePoint(index)` returns `text` and optionally a `candidate`. */
const enableTooltips = (describePoint) => ({ hoverinfo: "none", meta: { describePoint } });

const toCoordinates = (points) => ({ x: points.map(({ x }) => x), y: points.map(({ y }) => y) });

/** Return a trace of `points`, each with `x` and `y`. `describePoint(point)` is as in `enableTooltips`. */
const buildMarkerTrace = (points, marker, describePoint) => ({
  ...toCoordinates(points),
  mode: "markers",
  marker,
  ...(describePoint && enableTooltips((index) => describePoint(points[index]))),
});

/** Return one trace that draws each array of points in `paths` as a separate line. */
const buildLineTrace = (paths, line) => ({
  ...toCoordinates(paths.flatMap((path) => [...path, { x: null, y: null }])),
  mode: "lines",
  line,
});

/** Of more than MAX_POINTS `points`, keep one in each cell of OVERLAP_GRID. Plotly creates an element per point. */
function dropOverlappingPoints(points) {
  if (points.length <= MAX_POINTS) return points;
  const { x, y } = toCoordinates(points);
  const toCell = (value, [low, high], count) => Math.round((count * (value - low)) / (high - low || 1));
  const [xExtent, yExtent, { columnCount, rowCount }] = [computeExtent(x), computeExtent(y), OVERLAP_GRID];
  const getKey = (point) => `${toCell(point.x, xExtent, columnCount)} ${toCell(point.y, yExtent, rowCount)}`;
  return [...new Map(points.map((point) => [getKey(point), point])).values()];
}

const listPlots = () => document.querySelectorAll(".figure");

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  listPlots().forEach(invalidatePlot),
);
