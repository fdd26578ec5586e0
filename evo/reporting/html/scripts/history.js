// The dialog that shows a candidate's scores, ancestors and children.

const listSpecParts = (candidate) => [...getTerms(candidate), ...formatHyperparameters(candidate)];

/** Return the reward and hyperparameters of `candidate`, marking how they differ from its parent's. */
function createSpecDiff(candidate) {
  const [parts, parentParts] = [candidate, candidatesById.get(candidate.parent) ?? candidate].map(
    listSpecParts,
  );
  const removedParts = parentParts.filter((part) => !parts.includes(part));
  return html(
    "code",
    { class: "formula" },
    (parts.length ? parts : ["0"]).map((part) => [
      html(parentParts.includes(part) ? "span" : "ins", {}, part),
      " ",
    ]),
    removedParts.map((part) => [html("del", {}, part), " "]),
  );
}

function createLineageList(members, attributes = {}) {
  const createItem = (candidate) =>
    html(
      "li",
      {},
      html("span", {}, createCandidateLink(candidate), html("small", {}, ` round ${candidate.createdRound}`)),
      createSpecDiff(candidate),
    );
  return html("ol", { class: "lineage", ...attributes }, members.map(createItem));
}

function createHistoryTable(candidate) {
  const rows = data.goals.flatMap((goal, index) =>
    (candidate.rungScores[index] ?? []).map((score) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, goal.name),
        html("td", { class: "number" }, formatCount(data.rungs[score.rung])),
        html(
          "td",
          { class: "number" },
          score.fitness != null && html("b", {}, formatNumber(score.fitness)),
          html("small", {}, score.bySeed.map(formatNumber).join(", ")),
        ),
        html("td", {}, `${score.outcome} in round ${score.round}: ${score.reason}`),
      ),
    ),
  );
  if (!rows.length) return html("p", { class: "quiet" }, "It has not been scored.");
  const header = html(
    "tr",
    {},
    html("th", {}, "goal"),
    html("th", { class: "number" }, "steps"),
    html("th", { class: "number" }, "fitness", html("small", {}, "by seed")),
    html("th", {}, "outcome"),
  );
  return html(
    "div",
    { class: "scroll", tabindex: 0 },
    html("table", {}, html("thead", {}, header), html("tbody", {}, rows)),
  );
}

function renderHistory() {
  const [dialog, candidate] = [byId("history"), candidatesById.get(readView().get("candidate"))];
  if (!candidate) return dialog.close();
  byId("history-title").textContent = `${candidate.id}: ${candidate.state}`;
  byId("history-body").replaceChildren(
    html("p", { class: "reward" }, createSpecText(candidate)),
    html("h3", {}, "Search scores"),
    createHistoryTable(candidate),
    html("h3", {}, "Lineage"),
    candidate.parent
      ? createLineageList(listAncestry(candidate), { id: "ancestors" })
      : html("p", { class: "quiet" }, `No parent: added in round ${candidate.createdRound}.`),
    html("h3", {}, "Children"),
    candidate.children.length
      ? createLineageList(candidate.children, { id: "children" })
      : html("p", { class: "quiet" }, "None."),
  );
  if (dialog.open) dialog.querySelector("button").focus();
  else dialog.showModal();
}

function initializeHistory(dialog) {
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.candidate) updateView({ candidate: target.dataset.candidate });
    // A click on the backdrop has the dialog itself as its target.
    else if (target === dialog) dialog.close();
  });
  // The event is queued, so Forward may have reopened the dialog.
  dialog.onclose = () => dialog.open || updateView({ candidate: null });
  watchView("history", ["candidate"], renderHistory);
}

if (byId("history")) initializeHistory(byId("history"));
