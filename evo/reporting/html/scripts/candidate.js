// The candidates, and what the tables and charts of candidates share.

function decodeScore([rung, fitness, bySeed, outcome, round, reason]) {
  return { rung, fitness, bySeed, outcome, round, reason };
}

// `rungScores` has, for each goal, a score for each rung reached, or null if the candidate was not trained for that goal.
const candidates = data.candidates.map(
  ([id, reward, hyperparameters, parent, createdRound, state, rungScores], order) => ({
    id,
    reward,
    hyperparameters,
    parent,
    children: [],
    createdRound,
    state,
    order,
    rungScores: rungScores.map((scores) => scores && scores.map(decodeScore)),
  }),
);
const candidatesById = new Map(candidates.map((candidate) => [candidate.id, candidate]));
for (const candidate of candidates) candidatesById.get(candidate.parent)?.children.push(candidate);
const rungNames = data.rungs.map((steps, rung) => `rung ${rung + 1} (${formatCount(steps)} steps)`);
const rungNumbers = data.rungs.map((_, rung) => rung + 1);
const goalNames = data.goals.map(({ name }) => name);

const getTerms = (spec) => (spec.terms ??= splitTerms(spec.reward));
const getScore = (candidate, goal, rung) => candidate.rungScores[goal]?.find((score) => score.rung === rung);
const getFitness = (candidate, goal, rung) => getScore(candidate, goal, rung)?.fitness ?? null;
const formatGoalTitle = ({ name, sign }) => `${name}, ${sign > 0 ? "higher" : "lower"} is better`;
const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const formatHyperparameters = ({ hyperparameters }) =>
  Object.entries(hyperparameters).map(([name, value]) => `${name}=${formatValue(value)}`);

function createCandidateLink({ id }, label = id) {
  return html("button", { type: "button", class: "link", "data-candidate": id }, label);
}

/** Return the reward and the hyperparameters of `spec`. Lines wrap only between terms, never after a sign. */
function createSpecText(spec) {
  const [firstTerm = "0", ...otherTerms] = getTerms(spec);
  const terms = [firstTerm.replace(/^\+ /, "").replace(/^- /, "-"), ...otherTerms];
  return html(
    "code",
    { class: "formula" },
    terms.map((term) => [html("span", {}, term), " "]),
    formatHyperparameters(spec).map((text) => [html("span", { class: "quiet" }, text), " "]),
  );
}

const createRungChoice = (key) =>
  createChoice(key, "Scores at", rungNames, { values: rungNumbers, isMenu: true });

/** Oldest first, ending with the candidate. */
function listAncestry(candidate) {
  const ancestry = [];
  for (let item = candidate; item; item = candidatesById.get(item.parent)) ancestry.push(item);
  return ancestry.reverse();
}

/** Return a trace of `points`, each with a `candidate`. `describePoint(point)` returns the value in its tooltip. */
function buildCandidateTrace(points, marker, describePoint) {
  return buildMarkerTrace(dropOverlappingPoints(points), marker, (point) => {
    const { candidate } = point;
    const lines = [
      `${candidate.id}: ${describePoint(point)}`,
      candidate.reward,
      ...formatHyperparameters(candidate),
    ];
    return { candidate, text: lines.filter(Boolean).join("\n") };
  });
}

/** Return a trace that marks and labels those of `points` whose candidate is the best for one of `goals`. */
function buildBestTrace(points, goals, describePoint) {
  const bestIds = new Set(goals.flatMap((goal) => data.goals[goal].best));
  const bestPoints = points.filter(({ candidate }) => bestIds.has(candidate.id));
  const [low, high] = computeExtent(points.map(({ x }) => x));
  // Where markers overlap, Plotly picks the smallest and then the last, so only the outline makes this one larger.
  const marker = { size: 6, color: getColor("ink"), line: { color: getColor("ink"), width: 3 } };
  return {
    ...buildCandidateTrace(bestPoints, marker, describePoint),
    mode: "markers+text",
    text: bestPoints.map(({ candidate }) => escapeMarkup(candidate.id)),
    textposition: bestPoints.map(({ x }) => (x > (low + high) / 2 ? "middle left" : "middle right")),
    textfont: { color: getColor("ink"), size: 12.5, weight: 650, shadow: `0 0 3px ${getColor("card")}` },
    cliponaxis: false,
  };
}
