// The filter of the table of candidates. Every word must match, except that ids are alternatives, as are states.

const STATES = ["survivor", "alive", "eliminated", "failed"];
// Whitespace, or a sign that follows an operand and is not that of an exponent.
const WORD_SEPARATOR = /\s+|(?<=[\w)])(?<![\d.]e)(?=[+-])/g;

const normalizeText = (text) => text.toLowerCase().replaceAll(" ", "");
const escapePattern = (text) => text.replace(/[^\w]/g, "\\$&");

/** Return the `sign` and `text` of each term of `candidate`, and of each other field that a word may match. */
function listSearchFields(candidate) {
  const terms = getTerms(candidate).map((term) => ({
    sign: term[0],
    text: normalizeText(term.slice(2)),
  }));
  const others = [candidate.id, candidate.state, ...formatHyperparameters(candidate)];
  return [...terms, ...others.map((text) => ({ text: normalizeText(text) }))];
}

const getSearchFields = (candidate) => (candidate.searchFields ??= listSearchFields(candidate));

/** Return a predicate for `word`. A leading sign selects the terms whose weight has that sign. */
function compileWord(word) {
  const [, sign, text] = word.match(/^([+-]?)(.*)$/);
  const hasField = (candidate, pattern, expectedSign) =>
    getSearchFields(candidate).some(
      (field) => (!expectedSign || field.sign === expectedSign) && pattern.test(field.text),
    );
  // A whole name takes precedence, so that `hit` does not match `other_hit`.
  const wholePattern = new RegExp(`(?<!\\w|\\d\\.)${escapePattern(text)}(?!\\w|\\.\\d)`);
  const isWhole = candidates.some((candidate) => hasField(candidate, wholePattern));
  const pattern = isWhole ? wholePattern : new RegExp(escapePattern(text));
  return (candidate) => hasField(candidate, pattern, sign);
}

function filterCandidates(query) {
  const joinedQuery = query
    .replaceAll("−", "-")
    .replace(/([+-])\s+/g, "$1")
    .replace(/\s*([*=])\s*/g, "$1");
  const words = splitOutsideBrackets(joinedQuery.replace(/\s/g, " "), WORD_SEPARATOR).map(normalizeText);
  const ids = words.filter((word) => candidatesById.has(word));
  const states = words.filter((word) => STATES.includes(word));
  const predicates = words.filter((word) => word && ![...ids, ...states].includes(word)).map(compileWord);
  if (ids.length) predicates.push(({ id }) => ids.includes(id));
  // A feature may be named as a state is, such as `alive`.
  const statePredicates = states.map(compileWord);
  if (states.length) predicates.push((candidate) => statePredicates.some((matches) => matches(candidate)));
  return candidates.filter((candidate) => predicates.every((matches) => matches(candidate)));
}
