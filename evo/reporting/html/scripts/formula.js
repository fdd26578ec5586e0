// Parsing of canonical formulas, such as `-lost + 0.5*(ball_vy == 0)`.

const WEIGHT_PATTERN = /^(\d[\d.]*(?:e[+-]?\d+)?)(?:\*|$)/;

/** Split `text` at each match of the global regular expression `separator` that is outside brackets. */
function splitOutsideBrackets(text, separator) {
  const parts = [];
  let [start, scanned, depth] = [0, 0, 0];
  for (const { index, 0: match } of text.matchAll(separator)) {
    for (; scanned < index; scanned++) depth += "([".includes(text[scanned]) - ")]".includes(text[scanned]);
    if (depth > 0) continue;
    parts.push(text.slice(start, index));
    start = index + match.length;
  }
  return [...parts, text.slice(start)];
}

/** Return the terms of `reward`, each with its sign and a space, as in `- 0.5*lost`. */
function splitTerms(reward) {
  if (!reward || reward === "0") return [];
  return splitOutsideBrackets(reward.startsWith("-") ? `- ${reward.slice(1)}` : `+ ${reward}`, / (?=[+-] )/g);
}

/** Return a Map from each of `terms`, without its weight, to that weight. */
function parseWeights(terms) {
  return new Map(
    terms.map((term) => {
      const [prefix, magnitude] = term.slice(2).match(WEIGHT_PATTERN) ?? ["", "1"];
      return [term.slice(2 + prefix.length) || "constant term", Number(term[0] + magnitude)];
    }),
  );
}
