// What every view is made of: the data, elements, and lines of code. Users' text reaches the page only as text nodes.
const report = JSON.parse(document.getElementById("data").textContent);
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

const UNCHANGED_CONTEXT = 3;
/** Longer listings are drawn this many rows at a time. */
const ROWS_AT_ONCE = 2000;
const TOKENS = /[A-Za-z_.$][\w.$]*|\d[\w.]*|\s+|[^]/gu;
const KEYWORD = /^(let|for|in|with|if|else|yield|kernel|shared|private|barrier|atomic|void|struct|groupshared|do|while)$/;
const TYPE = /^((bf|[iuf])\d+(x\d+)?|bool|buffer|u?int\d*|float\d*|double|RW\w+)$/;

// A stage is known by its pass, and from the second run on by that number too, as for `--stop-after`.
for (const kernel of report.settings.flatMap((setting) => setting.kernels)) {
  const runs = new Map();
  for (const stage of kernel.stages) {
    const pass = stage.pass ?? "input";
    runs.set(pass, (runs.get(pass) ?? 0) + 1);
    stage.name = runs.get(pass) > 1 ? `${pass}:${runs.get(pass)}` : pass;
  }
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

/** Where the text in the search box occurs. "255" is not found in "2550", nor "x" in "max", but it is in "255u". */
function matches(text) {
  const wanted = ui.find.value;
  const joins = (left, right) => /\w/.test(left ?? "") && /\w/.test(right ?? "");
  const found = [];
  for (let at = wanted ? text.indexOf(wanted) : -1; at >= 0; at = text.indexOf(wanted, at + 1)) {
    const end = at + wanted.length;
    const hasSuffix = /\d/.test(text[end - 1]) && /^([uf]|[iuf]\d+)\b/.test(text.slice(end, end + 5));
    if (!joins(text[at - 1], text[at]) && (hasSuffix || !joins(text[end - 1], text[end]))) found.push([at, end, "found"]);
  }
  return found;
}

/** Text with its syntax coloured. Each mark is a range and its class. */
function coloured(text, marks = []) {
  const fragment = document.createDocumentFragment();
  const waiting = [...marks, ...matches(text)].sort((first, second) => second[0] - first[0]);
  const isComment = text.trimStart().startsWith("//");
  let open = [];
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    while (waiting.at(-1)?.[0] < index + token.length) open.push(waiting.pop());
    open = open.filter(([, end]) => index < end);
    const syntax = KEYWORD.test(token) ? "keyword" : TYPE.test(token) ? "type" : /^\d/.test(token) ? "number" : "";
    const classes = [isComment ? "faint" : syntax, ...open.map((mark) => mark[2])].join(" ").trim();
    fragment.append(classes ? element("span", classes, token) : token);
  }
  fragment.normalize();
  return fragment;
}

/** A line of code, numbered from 0. */
function line(number, text, className = "", marks = []) {
  return withAttributes(element("div", `line ${className}`, coloured(text, marks)), { "data-number": number + 1 });
}

/** A listing whose rows are made by functions, only as many at a time as a browser draws quickly. */
function listing(rows) {
  const node = element("div", "code");
  const draw = (from) => {
    for (const row of rows.slice(from, from + ROWS_AT_ONCE)) node.append(row());
    const left = rows.length - from - ROWS_AT_ONCE;
    if (left <= 0) return;
    const more = node.appendChild(element("button", "fold", `Show more (${counted(left, "row")} left)`));
    more.onclick = () => {
      more.remove();
      draw(from + ROWS_AT_ONCE);
    };
  };
  draw(0);
  return node;
}

/** The part of a line that is left once its common start and end with another are taken away. */
function difference(text, other) {
  if (other === undefined) return [];
  const most = Math.min(text.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && text[start] === other[start]) start++;
  while (start + end < most && text.at(-1 - end) === other.at(-1 - end)) end++;
  return start < text.length - end ? [[start, text.length - end, "differs"]] : [];
}

/** Rows for a changed stretch, with the lines that define one name side by side. */
function changedRows(before, after, [oldAt, oldEnd], [newAt, newEnd]) {
  const head = (text) => text.split(/ = |\[/)[0];
  const side = (texts, at, other, kind) =>
    at < 0 ? element("div", "gap") : line(at, texts[at], kind, difference(texts[at], other));
  const rows = [];
  const emit = (left, right) =>
    rows.push(() => element("div", "pair", side(before, left, after[right], "removed"), side(after, right, before[left], "added")));
  // Each list is in reverse, so that the next position is at its end.
  const positions = Map.groupBy(Array.from({ length: newEnd - newAt }, (_, n) => newEnd - 1 - n), (at) => head(after[at]));
  for (; oldAt < oldEnd; oldAt++) {
    const candidates = positions.get(head(before[oldAt])) ?? [];
    while (candidates.at(-1) < newAt) candidates.pop();
    const partner = candidates.at(-1) ?? -1;
    while (newAt < partner) emit(-1, newAt++);
    emit(oldAt, partner < 0 ? -1 : newAt++);
  }
  while (newAt < newEnd) emit(-1, newAt++);
  return rows;
}

/** Rows for a stretch that has not changed. Its middle is folded, unless the search finds something there. */
function equalRows(text, oldAt, newAt, count) {
  const lines = text.slice(oldAt, oldAt + count);
  const rows = lines.map((each, n) => () => element("div", "pair same", line(oldAt + n, each), line(newAt + n, each)));
  if (count <= 3 * UNCHANGED_CONTEXT || lines.some((each) => matches(each).length)) return rows;
  const fold = () => {
    const button = element("button", "fold", counted(count - 2 * UNCHANGED_CONTEXT, "unchanged line"));
    button.onclick = () => {
      button.replaceWith(listing(rows.slice(UNCHANGED_CONTEXT, -UNCHANGED_CONTEXT)));
      ui.view.focus({ preventScroll: true });
    };
    return button;
  };
  return [...rows.slice(0, UNCHANGED_CONTEXT), fold, ...rows.slice(-UNCHANGED_CONTEXT)];
}

function diff(before, after, hunks) {
  let [oldAt, newAt] = [0, 0];
  const rows = hunks.flatMap(([isEqual, oldCount, newCount]) => {
    const [old, fresh] = [[oldAt, (oldAt += oldCount)], [newAt, (newAt += newCount)]];
    return isEqual ? equalRows(before, old[0], fresh[0], oldCount) : changedRows(before, after, old, fresh);
  });
  return listing(rows);
}

/** A sentence in which backquotes mark code, and a link of Markdown or of rustdoc is only its text. */
function prose(text) {
  const plain = text.replace(/\[(`[^`]+`|[^\]`]+)\]\([^)]*\)/g, "$1").replace(/\[(`[^`]+`)\]/g, "$1");
  return plain.split("`").map((part, n) => (n % 2 ? element("code", "", part) : part.replace(/\*(\S[^*]*)\*/g, "$1")));
}

/** A short quotation of the input at a position. */
function quotation([number, start, end]) {
  const text = report.source[number].slice(start, end);
  return element("code", "", text.length > 70 ? `${text.slice(0, 70)}…` : text);
}
