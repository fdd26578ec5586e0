// The candidate x goal table. It sorts and filters all candidates, and builds one page of rows.

const PAGE_ROWS = 15;
const SORT_ORDERS = ["ascending", "descending"];

function createScoreCell(score, isBest) {
  if (!score) return html("td", { class: "number quiet" }, "–");
  const rungs = "●".repeat(score.rung + 1).padEnd(data.rungs.length, "○");
  return html(
    "td",
    { class: isBest ? "number best" : "number", title: `${score.outcome}: ${score.reason}` },
    score.fitness == null ? "failed" : formatNumber(score.fitness),
    html("span", { class: "rungs", role: "img", "aria-label": rungNames[score.rung] }, rungs),
  );
}

/** A sort key is an array, compared lexicographically. A candidate with no key comes last in either direction. */
function listColumns(getShownScore) {
  const goalColumns = data.goals.map(({ name, sign, best }, goal) => ({
    name: `goal-${goal + 1}`,
    title: name,
    class: "number",
    orders: sign > 0 ? SORT_ORDERS.toReversed() : SORT_ORDERS,
    createCell: (candidate) => createScoreCell(getShownScore(candidate, goal), best.includes(candidate.id)),
    getKey(candidate) {
      const score = getShownScore(candidate, goal);
      if (score?.fitness == null) return null;
      // As the search ranks: a simpler survivor may have won a tie against a slightly higher score.
      const isLeader = score.rung === data.rungs.length - 1 && best.includes(candidate.id);
      return [-score.rung, !isLeader, -sign * score.fitness, getTerms(candidate).length];
    },
  }));
  return [
    {
      name: "id",
      getKey: ({ order }) => [order],
      createCell: (candidate) => html("th", { scope: "row" }, createCandidateLink(candidate)),
    },
    ...goalColumns,
    {
      name: "state",
      getKey: ({ state }) => [STATES.indexOf(state)],
      createCell: ({ state }) => html("td", { class: `state ${state}` }, state),
    },
    {
      name: "reward",
      getKey: ({ reward }) => [reward],
      createCell: (candidate) => html("td", { class: "wide" }, createSpecText(candidate)),
    },
  ];
}

function sortCandidates(rows, column, isReversed) {
  const compareValues = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
  const compareKeys = (a, b) =>
    (isReversed ? -1 : 1) * a.reduce((order, value, index) => order || compareValues(value, b[index]), 0);
  return rows
    .map((candidate) => [column.getKey(candidate), candidate])
    .sort(([a], [b]) => (a && b ? compareKeys(a, b) : !a - !b))
    .map(([, candidate]) => candidate);
}

function renderTablePage(rows, columns) {
  const pageCount = Math.max(1, Math.ceil(rows.length / PAGE_ROWS));
  const page = Math.min(Math.max(parseInt(readView().get("page")) || 1, 1), pageCount);
  const offset = (page - 1) * PAGE_ROWS;
  const pageRows = rows.slice(offset, offset + PAGE_ROWS);
  const createRow = (candidate) =>
    html(
      "tr",
      {},
      columns.map((column) => column.createCell(candidate)),
    );
  byId("table").tBodies[0].replaceChildren(...pageRows.map(createRow));
  byId("table-count").textContent = rows.length
    ? `${formatInteger(offset + 1)} to ${formatInteger(offset + pageRows.length)} of ${formatInteger(rows.length)}`
    : "No candidate matches.";
  for (const [id, targetPage] of [
    ["table-previous", page - 1],
    ["table-next", page + 1],
  ]) {
    const exists = targetPage >= 1 && targetPage <= pageCount;
    // Not `disabled`, which would drop the keyboard's focus.
    byId(id).ariaDisabled = !exists;
    byId(id).onclick = () => exists && updateView({ page: targetPage });
  }
}

function initializeCandidateTable() {
  const rungChoice = createChoice("rung", "Scores at", ["the highest rung reached", ...rungNames], {
    values: ["highest", ...rungNumbers],
    isMenu: true,
    resetKeys: ["page"],
  });
  let rungNumber;
  const columns = listColumns((candidate, goal) =>
    rungNumber ? getScore(candidate, goal, rungNumber - 1) : candidate.rungScores[goal]?.at(-1),
  );
  const getSortColumn = () => columns.find(({ name }) => name === readView().get("sort")) ?? columns[1];

  function createHeader(column) {
    function onclick() {
      const reversed = column === getSortColumn() && !readView().has("reversed");
      updateView({ sort: column.name, reversed, page: null });
    }
    const button = html("button", { type: "button", class: "sort", onclick }, column.title ?? column.name);
    return html("th", { class: column.class, scope: "col" }, button);
  }

  const [headers, filter] = [columns.map(createHeader), byId("table-filter")];
  byId("table").tHead.append(html("tr", {}, headers));
  byId("table-rung").append(rungChoice.element);
  // All keystrokes of one query share a history entry.
  filter.oninput = () =>
    updateView({ filter: filter.value, page: null }, { replace: readView().has("filter") });
  watchView("table", ["filter", "rung", "sort", "reversed", "page"], () => {
    const [query, sortColumn, isReversed] = [
      readView().get("filter") ?? "",
      getSortColumn(),
      readView().has("reversed"),
    ];
    if (filter.value !== query) filter.value = query;
    rungNumber = rungChoice.getIndex();
    columns.forEach((column, index) => {
      headers[index].ariaSort =
        column === sortColumn ? (column.orders ?? SORT_ORDERS)[Number(isReversed)] : null;
    });
    renderTablePage(sortCandidates(filterCandidates(query), sortColumn, isReversed), columns);
  });
}

if (byId("table")) initializeCandidateTable();
