// One goal's search: how many reached each rung, when each was eliminated, and the lineage tree.

const TIMELINE_HEIGHT = 380;

const getRungFraction = (rung) => rung / Math.max(data.rungs.length - 1, 1);
const getRungStyle = (rung) =>
  `color: color-mix(in srgb, var(--last-rung) ${100 * getRungFraction(rung)}%, var(--first-rung))`;

/** Return the color of `getRungStyle` in a form that Plotly parses. */
function getRungColor(rung) {
  const parseChannels = (name) =>
    getColor(name)
      .match(/\w\w/g)
      .map((digits) => parseInt(digits, 16));
  const [first, last] = ["first-rung", "last-rung"].map(parseChannels);
  return `rgb(${first.map((value, index) => Math.round(value + getRungFraction(rung) * (last[index] - value)))})`;
}

/** Return the attributes of an axis from 0 to `maximum` that has only integer ticks. */
const buildCountAxis = (maximum) => ({ dtick: maximum < 8 ? 1 : undefined, tickformat: ",d" });

/** Return the rounds that a candidate spent at each rung, up to the last round if it was never eliminated. */
function listRungIntervals(candidate, goal) {
  const intervals = [];
  let from = candidate.createdRound;
  for (const { rung, round } of candidate.rungScores[goal]) {
    intervals.push({ rung, from, to: round });
    from = round;
  }
  const last = candidate.rungScores[goal].at(-1);
  if (!["eliminated", "failed"].includes(last?.outcome)) {
    intervals.push({ rung: last ? last.rung + (last.outcome === "promoted") : 0, from, to: data.rounds });
  }
  return intervals;
}

function describeOutcome(candidate, goal) {
  const last = candidate.rungScores[goal]?.at(-1);
  return last
    ? `${last.outcome} at rung ${last.rung + 1} in round ${last.round}, ${last.reason}`
    : "no score for this goal";
}

function createFunnel(entered, goal) {
  const stage = (count, label, style) =>
    html("li", { style }, html("b", {}, formatInteger(count)), html("small", {}, label));
  const scored = (rung) => entered.filter((candidate) => getFitness(candidate, goal, rung) != null).length;
  const { isSearchOver, best } = data.goals[goal];
  return [
    ...rungNames.map((name, rung) => stage(scored(rung), `at ${name}`, getRungStyle(rung))),
    ...(isSearchOver ? [stage(best.length, "survived", "color: var(--ink)")] : []),
  ];
}

function buildLifetimeFigure(entered, goal) {
  const points = entered.flatMap((candidate) =>
    listRungIntervals(candidate, goal).map(({ rung, from, to }, index, intervals) => {
      return { candidate, rung, from, x: to, y: candidate.order, isLast: index === intervals.length - 1 };
    }),
  );
  const width = Math.min(Math.max((0.7 * TIMELINE_HEIGHT) / candidates.length, 2), 8);
  const describePoint = ({ candidate }) => describeOutcome(candidate, goal);
  const rungTraces = data.rungs.flatMap((_, rung) => {
    const [color, ends] = [
      getRungColor(rung),
      dropOverlappingPoints(points.filter((point) => point.rung === rung)),
    ];
    return [
      buildLineTrace(
        ends.map((end) => [{ x: end.from, y: end.y }, end]),
        { color, width },
      ),
      buildCandidateTrace(ends, { color, size: width, symbol: "square" }, describePoint),
    ];
  });
  return {
    traces: [
      ...rungTraces,
      buildBestTrace(
        points.filter(({ isLast }) => isLast),
        [goal],
        describePoint,
      ),
    ],
    layout: {
      xaxis: buildCountAxis(data.rounds),
      yaxis: { ...buildCountAxis(candidates.length), autorange: "reversed" },
    },
  };
}

/** Assign each candidate a row below its parent's. Iterative, since a lineage may be too deep for recursion. */
function assignTreeRows() {
  const [rows, stack] = [new Map(), candidates.filter(({ parent }) => !parent).reverse()];
  while (stack.length) {
    const candidate = stack.pop();
    rows.set(candidate, rows.size);
    for (const child of candidate.children.toReversed()) stack.push(child);
  }
  return rows;
}

function buildTreeFigure(goal) {
  const rows = assignTreeRows();
  const toPoint = (candidate) => ({ candidate, x: candidate.createdRound, y: rows.get(candidate) });
  const points = candidates.map(toPoint);
  const describePoint = ({ candidate }) => describeOutcome(candidate, goal);

  function buildBranchTrace(nodes, line) {
    const branches = nodes
      .filter(({ candidate }) => candidate.parent)
      .map((node) => [toPoint(candidatesById.get(node.candidate.parent)), node]);
    return buildLineTrace(branches, { ...line, shape: "vh" });
  }

  function buildNodeTrace(rung, color) {
    const nodes = points.filter(({ candidate }) => candidate.rungScores[goal]?.at(-1)?.rung === rung);
    return buildCandidateTrace(nodes, { color, size: 5 }, describePoint);
  }

  const bestAncestors = data.goals[goal].best.flatMap((id) => listAncestry(candidatesById.get(id)));
  return {
    traces: [
      buildBranchTrace(dropOverlappingPoints(points), {
        color: addOpacity(getColor("baseline"), 0.5),
        width: 0.8,
      }),
      buildNodeTrace(undefined, getColor("rule")),
      ...data.rungs.map((_, rung) => buildNodeTrace(rung, getRungColor(rung))),
      buildBranchTrace(bestAncestors.map(toPoint), { color: getColor("ink"), width: 2 }),
      buildBestTrace(points, [goal], describePoint),
    ],
    layout: { xaxis: buildCountAxis(data.rounds), yaxis: { visible: false, autorange: "reversed" } },
  };
}

function createLineageSection(candidate) {
  return html(
    "div",
    {},
    html("h3", {}, `Lineage of ${candidate.id}`),
    html(
      "p",
      { class: "footnote" },
      candidate.parent
        ? ["What each mutation ", html("ins", {}, "adds"), " is highlighted."]
        : "It has no parent.",
    ),
    createLineageList(listAncestry(candidate)),
  );
}

function showTimeline(goal) {
  const entered = candidates.filter((candidate) => candidate.rungScores[goal]);
  byId("timeline-funnel").replaceChildren(...createFunnel(entered, goal));
  const lifetimeTitles = {
    xTitle: "round",
    yTitle: "candidate, in order of creation",
    height: TIMELINE_HEIGHT,
  };
  const treeTitles = {
    xTitle: "round of creation",
    yTitle: "candidate, by lineage",
    height: TIMELINE_HEIGHT,
  };
  byId("timeline-lifetimes").replaceChildren(
    createChart(lifetimeTitles, () => buildLifetimeFigure(entered, goal)),
  );
  byId("timeline-tree").replaceChildren(createChart(treeTitles, () => buildTreeFigure(goal)));
  byId("timeline-ancestry").replaceChildren(
    ...data.goals[goal].best.map((id) => createLineageSection(candidatesById.get(id))),
  );
}

if (byId("timeline")) {
  const goalChoice = createChoice("timeline-goal", "Goal", goalNames);
  byId("timeline-goals").append(goalChoice.element);
  watchView("timeline", ["timeline-goal"], () => showTimeline(goalChoice.getIndex()));
}
