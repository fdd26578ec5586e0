// The plot column of each table of intervals: one plot, laid over the column, with a y axis in pixels.

const INTERVAL_AXIS_HEIGHT = 20;
const [MEAN_OFFSET, SEED_OFFSET] = [0.42, 0.8];

function buildIntervalTraces(cell, plotTop, formatValue) {
  const [mean, low, high, seeds] = JSON.parse(cell.dataset.score);
  const { top, height } = cell.getBoundingClientRect();
  const toPoints = (values, offset) => values.map((x) => ({ x, y: top - plotTop + offset * height }));
  const color = getComputedStyle(cell).getPropertyValue("--mark");
  const name = cell.parentElement.firstElementChild.textContent.trim();
  const hasInterval = low != null;
  const bounds = hasInterval ? ` (${formatValue(low)} to ${formatValue(high)})` : "";
  return [
    buildLineTrace([toPoints([low, high], MEAN_OFFSET)], { color: addOpacity(color, 0.35), width: 12 }),
    {
      name: "seeds",
      ...buildMarkerTrace(toPoints(seeds, SEED_OFFSET), { color, size: 4, opacity: 0.6 }, ({ x }) => ({
        text: `${name}, one seed: ${formatValue(x)}`,
      })),
    },
    buildMarkerTrace(
      toPoints([mean], MEAN_OFFSET),
      hasInterval ? { color, size: 7 } : { color, size: 8, symbol: "circle-open", line: { width: 2 } },
      () => ({ text: `${name}: ${formatValue(mean)}${bounds}` }),
    ),
  ];
}

function addIntervalPlot(table) {
  const cells = [...table.querySelectorAll("[data-score]")];
  if (!cells.length) return;
  const isDifference = "origin" in table.dataset;
  const plot = createPlot("Means with 95% intervals", () => {
    const { top, height } = table.tBodies[0].getBoundingClientRect();
    plot.style.height = `${height + INTERVAL_AXIS_HEIGHT}px`;
    return {
      traces: cells.flatMap((cell) =>
        buildIntervalTraces(cell, top, isDifference ? formatSigned : formatNumber),
      ),
      layout: {
        margin: { t: 0, r: 8, b: INTERVAL_AXIS_HEIGHT, l: 8 },
        dragmode: false,
        xaxis: {
          automargin: false,
          nticks: Math.max(3, Math.round(plot.clientWidth / 60)),
          zeroline: isDifference,
          zerolinecolor: getColor("quiet"),
          rangemode: isDifference ? "tozero" : "normal",
        },
        yaxis: { visible: false, range: [height, 0] },
      },
      config: { displayModeBar: false },
    };
  });
  const axisCell = html("td", { class: "axis", style: `height: ${INTERVAL_AXIS_HEIGHT}px` }, plot);
  table.append(html("tfoot", {}, html("tr", {}, html("td"), axisCell, html("td"))));
}

document.querySelectorAll("table.intervals").forEach(addIntervalPlot);
