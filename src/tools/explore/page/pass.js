// The view of one pass: what it is for, what it said, and what it changed.
/** More remarks than this are folded. */
const REMARKS_AT_ONCE = 6;

function textAt(kernel, index) {
  const latest = kernel.stages.slice(0, index + 1).findLast((each) => each.text);
  return latest.text.map((number) => kernel.lines[number]);
}

function folded(summary, ...children) {
  return element("details", "", element("summary", "", summary), ...children);
}

/** The paragraphs, lists and examples of a pass's description. */
function description(markdown) {
  const text = markdown.replace(/^ /gm, "");
  return text.split(/^```.*\n/m).flatMap((part, n) => {
    if (n % 2) return [element("pre", "", coloured(part.trimEnd()))];
    const paragraphs = part.split(/\n\n|\n(?=- |\d\. )/).filter((each) => each.trim());
    return paragraphs.map((each) => (each.startsWith("|") ? element("pre", "", each) : element("p", "", ...prose(each))));
  });
}

/** Where a remark is about, as a link to that line of the input. */
function placeOf(note) {
  if (!note.at) return [];
  return [element("span", "place", " ", link({ view: "hlsl", source: note.at[0] + 1 }, "", `line ${note.at[0] + 1}`), " ", quotation(note.at))];
}

function remarkList(remarks) {
  const item = (remark) => element("li", "", element("span", `badge ${remark.kind}`, remark.kind), " ", ...prose(remark.message), ...placeOf(remark));
  const list = (some) => element("ul", "remarks", ...some.slice(0, ROWS_AT_ONCE).map(item));
  const sorted = remarks.toSorted((a, b) => a.kind.localeCompare(b.kind));
  const rest = sorted.slice(REMARKS_AT_ONCE);
  return [...(sorted.length ? [list(sorted.slice(0, REMARKS_AT_ONCE))] : []), ...(rest.length ? [folded(counted(rest.length, "more remark"), list(rest))] : [])];
}

/** Each rule that fired, with its text, its guard, and the first values that it matched. */
function ruleList(stage) {
  const fired = Object.entries(stage.counters).filter(([name]) => name.startsWith("rule "));
  const rules = fired.map(([counter, times]) => {
    const name = counter.slice("rule ".length);
    const examples = stage.remarks.filter((remark) => remark.rule === name);
    const items = examples.map((remark) => element("li", "", element("code", "", remark.message), ...placeOf(remark)));
    const text = element("pre", "", coloured(state.setting.rules[name] ?? ""));
    return folded(`${name} × ${times}`, text, element("ul", "matches", ...items));
  });
  if (!rules.length) return [];
  const caveat = element("p", "faint", "A rule only offers another form. The cheapest of them all is then chosen.");
  return [folded(`${counted(rules.length, "rule")} fired`, caveat, element("div", "rules", ...rules))];
}

function passView(stage) {
  const { kernel } = state;
  const index = kernel.stages.indexOf(stage);
  const [summary, ...details] = description(report.passes[stage.pass] ?? "The kernel as it was read.");
  const counters = Object.entries(stage.counters).filter(([name]) => !name.startsWith("rule "));
  const about = element(
    "section",
    "",
    element("h2", "", stage.text ? stage.name : `${stage.name} (no change)`),
    summary ?? "",
    details.length ? folded("The whole description", ...details) : "",
    ...remarkList(stage.remarks.filter((remark) => !remark.rule)),
    ...ruleList(stage),
    counters.length ? element("ul", "counters", ...counters.map(([name, count]) => element("li", "", `${name}: ${count}`))) : "",
  );
  const text = textAt(kernel, index);
  const code = stage.hunks.length ? diff(textAt(kernel, index - 1), text, stage.hunks) : listing(text.map((each, n) => () => line(n, each)));
  return [about, code];
}
