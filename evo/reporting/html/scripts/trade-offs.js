// Each pair of goals as a scatter of search scores at one rung, with its Pareto front.

const MAX_GOALS_FOR_ALL_PAIRS = 4;

/** The points that no other matches on one goal and beats on the other. */
function computeParetoFront(points, signX, signY) {
  const front = [];
  for (const point of points.toSorted((a, b) => signX * (b.x - a.x) || signY * (b.y - a.y))) {
    if (!front.length || signY * point.y > signY * front.at(-1).y) front.push(point);
  }
  return front;
}

function createTradeOffCard([first, second], rung) {
  const [xGoal, yGoal] = [data.goals[first], data.goals[second]];
  const points = candidates
    .map((candidate) => ({
      candidate,
      x: getFitness(candidate, first, rung),
      y: getFitness(candidate, second, rung),
    }))
    .filter(({ x, y }) => x != null && y != null);
  const front = computeParetoFront(points, xGoal.sign, yGoal.sign);
  const describePoint = ({ x, y }) => `${xGoal.name} ${formatNumber(x)}, ${yGoal.name} ${formatNumber(y)}`;
  const buildFigure = () => ({
    traces: [
      buildCandidateTrace(points, { color: getColor("first-rung"), size: 7 }, describePoint),
      buildLineTrace([front], { color: getColor("survivor"), width: 1 }),
      buildCandidateTrace(front, { color: getColor("survivor"), size: 7 }, describePoint),
      buildBestTrace(points, [first, second], describePoint),
    ],
  });
  const titles = { xTitle: formatGoalTitle(xGoal), yTitle: formatGoalTitle(yGoal), height: 260 };
  return html(
    "div",
    { class: "card" },
    html("h3", {}, `${xGoal.name} and ${yGoal.name}`),
    html(
      "p",
      { class: "footnote" },
      points.length
        ? `${formatInteger(points.length)} scored, ${formatInteger(front.length)} on the front`
        : "None has both scores at this rung.",
    ),
    points.length > 0 && createChart(titles, buildFigure),
  );
}

function initializeTradeOffs() {
  const goals = [...data.goals.keys()];
  const hasAllPairs = goals.length <= MAX_GOALS_FOR_ALL_PAIRS;
  const rungChoice = createRungChoice("trade-off-rung");
  const goalChoice = createChoice("trade-off-goal", "Goal", goalNames, { isMenu: true });
  populateElement(byId("trade-off-choices"), {}, [rungChoice.element, !hasAllPairs && goalChoice.element]);
  watchView("trade-offs", ["trade-off-rung", "trade-off-goal"], () => {
    const [rung, goal] = [rungChoice.getIndex(), goalChoice.getIndex()];
    const pairs = hasAllPairs
      ? goals.flatMap((first) => goals.slice(first + 1).map((second) => [first, second]))
      : goals.filter((other) => other !== goal).map((other) => [goal, other]);
    byId("trade-off-charts").replaceChildren(...pairs.map((pair) => createTradeOffCard(pair, rung)));
  });
}

if (byId("trade-offs")) initializeTradeOffs();
