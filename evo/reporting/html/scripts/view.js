// The view (the open candidate and every control) is stored only in the URL's fragment, as a query string.
// Controls write to it and sections render from it, so they agree after Back, Forward and a reload.

const MAX_RADIO_BUTTONS = 8;
const viewWatchers = new Map();

const readView = () => new URLSearchParams(location.hash.slice(1));

/** Call `render` now, and whenever a value of `keys` changes. It replaces any watcher with the same `name`. */
function watchView(name, keys, render) {
  let renderedValues;
  function renderIfChanged() {
    const values = JSON.stringify(keys.map((key) => readView().get(key)));
    if (values === renderedValues) return;
    renderedValues = values;
    render();
  }
  viewWatchers.set(name, renderIfChanged);
  renderIfChanged();
}

function renderView() {
  hideTooltip();
  for (const renderIfChanged of viewWatchers.values()) renderIfChanged();
}

/** Apply `changes` as a new history entry, or `replace` the current one. An empty value removes its key. */
function updateView(changes, { replace = false } = {}) {
  const view = readView();
  for (const [key, value] of Object.entries(changes)) {
    if (value) view.set(key, value);
    else view.delete(key);
  }
  if (`${view}` === `${readView()}`) return;
  history[replace ? "replaceState" : "pushState"](null, "", `#${view}`);
  renderView();
}

function createRadioButtons(key, title, labels, onSelect) {
  const inputs = labels.map((_, index) =>
    html("input", { type: "radio", name: key, autocomplete: "off", onchange: () => onSelect(index) }),
  );
  const element = html(
    "span",
    { class: "choices", role: "radiogroup", "aria-label": title },
    html("span", { class: "quiet" }, title),
    labels.map((label, index) => html("label", {}, inputs[index], html("span", {}, label))),
  );
  return { element, showIndex: (index) => (inputs[index].checked = true) };
}

function createMenu(key, title, labels, onSelect) {
  const select = html(
    "select",
    { name: key, autocomplete: "off", onchange: () => onSelect(select.selectedIndex) },
    labels.map((label) => html("option", {}, label)),
  );
  const element = html("label", { class: "menu" }, html("span", { class: "quiet" }, title), select);
  return { element, showIndex: (index) => (select.selectedIndex = index) };
}

/**
 * Return the `element` and `getIndex()` of a control that stores one of `values` under the view's `key`.
 * Selecting also removes `resetKeys`. A missing or unknown value selects `defaultIndex`.
 */
function createChoice(
  key,
  title,
  labels,
  { values = labels, defaultIndex = 0, isMenu, resetKeys = [] } = {},
) {
  function getIndex() {
    const index = values.map(String).indexOf(readView().get(key));
    return index < 0 ? defaultIndex : index;
  }
  const resets = Object.fromEntries(resetKeys.map((resetKey) => [resetKey, null]));
  const createControl = isMenu || labels.length > MAX_RADIO_BUTTONS ? createMenu : createRadioButtons;
  const { element, showIndex } = createControl(key, title, labels, (index) =>
    updateView({ ...resets, [key]: index === defaultIndex ? null : values[index] }),
  );
  watchView(`${key} control`, [key], () => showIndex(getIndex()));
  return { element, getIndex };
}

const scrollToSection = () => byId(readView().get("section"))?.scrollIntoView();

// Following a link to a section would otherwise replace the whole fragment.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  updateView({ section: link.hash.slice(1) });
  scrollToSection();
});
addEventListener("popstate", renderView);
// A microtask runs after the last script has added its section.
queueMicrotask(() => {
  if (performance.getEntriesByType("navigation")[0].type === "navigate") scrollToSection();
  document.body.ariaBusy = null;
});
