"use strict";
// Users' text reaches the page only as text nodes.
const report = JSON.parse(document.getElementById("data").textContent);
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const CONTEXT = 3;
const TOKENS = /[A-Za-z_.$][\w.$]*|\d[\w.]*|\s+|[^]/gu;
const KEYWORD = /^(let|for|in|with|if|else|yield|kernel|shared|private|barrier|atomic|void|struct|groupshared|do|while)$/;
const TYPE = /^((bf|[iuf])\d+(x\d+)?|bool|buffer|u?int\d*|float\d*|double|RW\w+)$/;

let kernel = report.kernels[0];
// An index into the kernel's stages. One past the last is the HLSL.
let position = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function textAt(stage) {
  const latest = kernel.stages.slice(0, stage + 1).findLast((each) => each.text);
  return latest.text.map((line) => kernel.lines[line]);
}

/** Where the text in the search box occurs. "255" is not found in "2550", nor "x" in "max". */
function matches(text) {
  const wanted = ui.find.value;
  const joins = (left, right) => /\w/.test(left ?? "") && /\w/.test(right ?? "");
  const found = [];
  for (let at = wanted ? text.indexOf(wanted) : -1; at >= 0; at = text.indexOf(wanted, at + 1)) {
    const end = at + wanted.length;
    if (!joins(text[at - 1], text[at]) && !joins(text[end - 1], text[end])) found.push([at, end, "found"]);
  }
  return found;
}

/** A numbered line of code. Each mark is a range and its class. */
function line(number, text, className = "", marks = []) {
  const node = element("div", `line ${className}`);
  node.dataset.number = number + 1;
  marks = [...marks, ...matches(text)];
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    const syntax = KEYWORD.test(token) ? "keyword" : TYPE.test(token) ? "type" : /^\d/.test(token) ? "number" : "";
    const covering = marks.filter(([start, end]) => start < index + token.length && index < end);
    const classes = [syntax, ...covering.map((mark) => mark[2])].join(" ").trim();
    node.append(classes ? element("span", classes, token) : token);
  }
  node.normalize();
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
  const rows = [];
  const emit = (left, right) => {
    const side = (texts, at, other, kind) =>
      at < 0 ? element("div", "") : line(at, texts[at], kind, difference(texts[at], other));
    rows.push(element("div", "pair", side(before, left, after[right], "removed"), side(after, right, before[left], "added")));
  };
  const positions = Map.groupBy(Array.from({ length: newEnd - newAt }, (_, n) => newAt + n), (at) => head(after[at]));
  for (; oldAt < oldEnd; oldAt++) {
    const partner = positions.get(head(before[oldAt]))?.find((at) => at >= newAt) ?? -1;
    while (newAt < partner) emit(-1, newAt++);
    emit(oldAt, partner < 0 ? -1 : newAt++);
  }
  while (newAt < newEnd) emit(-1, newAt++);
  return rows;
}

function equalRows(text, oldAt, newAt, count) {
  const rows = (from, to) =>
    text.slice(oldAt + from, oldAt + to).map((each, n) => element("div", "pair", line(oldAt + from + n, each), line(newAt + from + n, each)));
  if (count <= 3 * CONTEXT) return rows(0, count);
  const fold = element("button", "fold", `${count - 2 * CONTEXT} unchanged lines`);
  fold.onclick = () => fold.replaceWith(...rows(CONTEXT, count - CONTEXT));
  return [...rows(0, CONTEXT), fold, ...rows(count - CONTEXT, count)];
}

function diffView(stage) {
  const [before, after] = [textAt(position - 1), textAt(position)];
  let [oldAt, newAt] = [0, 0];
  return stage.hunks.flatMap(([equal, oldCount, newCount]) => {
    const [old, fresh] = [[oldAt, (oldAt += oldCount)], [newAt, (newAt += newCount)]];
    return equal ? equalRows(before, old[0], fresh[0], oldCount) : changedRows(before, after, old, fresh);
  });
}

function hlslView() {
  const [code, input] = [element("div", "hlsl"), element("div", "input")];
  // Only the neighbourhood is drawn, since an input can be large.
  const showInput = ([at, start, end]) => {
    const first = Math.max(at - 40, 0);
    const lines = report.source.slice(first, at + 40);
    input.replaceChildren(...lines.map((text, n) => line(first + n, text, "", first + n === at ? [[start, end, "origin"]] : [])));
    input.children[at - first]?.classList.add("chosen");
    (input.querySelector(".origin") ?? input).scrollIntoView({ block: "center" });
  };
  kernel.hlsl.forEach(([text, origin], number) => {
    const node = code.appendChild(line(number, text, origin && text ? "traced" : ""));
    node.onclick = origin && (() => {
      code.querySelector(".chosen")?.classList.remove("chosen");
      node.classList.add("chosen");
      showInput(origin);
    });
  });
  return [element("div", "panes", code, input)];
}

function drawTimeline() {
  const most = Math.max(1, ...kernel.stages.map((stage) => stage.cost));
  const count = (lines) => lines.reduce((total, text) => total + matches(text).length, 0);
  let previous = 0;
  const buttons = kernel.stages.map((stage, index) => {
    const now = ui.find.value && stage.text ? count(textAt(index)) : previous;
    const tally = now === previous ? element("span", "") : element("span", "tally", `${previous} → ${now}`);
    previous = now;
    const cost = element("span", "cost", stage.cost);
    cost.style.setProperty("--share", `${(100 * stage.cost) / most}%`);
    return element("button", stage.text ? "" : "unchanged", element("span", "name", stage.pass), tally, cost);
  });
  buttons.push(element("button", "", element("span", "name", "HLSL")));
  buttons.forEach((button, index) => (button.onclick = () => show(index)));
  ui.timeline.replaceChildren(...buttons);
}

function show(wanted) {
  position = Math.max(0, Math.min(wanted, kernel.stages.length));
  const stage = kernel.stages[position];
  ui.timeline.querySelector("[aria-current]")?.removeAttribute("aria-current");
  ui.timeline.children[position].setAttribute("aria-current", "step");
  ui.timeline.children[position].scrollIntoView({ block: "nearest" });
  ui.pass.textContent = stage ? `${stage.pass}${stage.text ? "" : " (no change)"}` : "HLSL";
  ui.summary.textContent = stage ? stage.summary : "Click a line to see the input that it came from.";
  ui.counters.replaceChildren(...Object.entries(stage?.counters ?? {}).map(([name, n]) => element("li", "", `${name}: ${n}`)));
  const rows = !stage ? hlslView() : stage.hunks.length ? diffView(stage) : textAt(position).map((text, n) => line(n, text));
  ui.view.replaceChildren();
  rows.forEach((row) => ui.view.append(row));
  ui.view.scrollTop = 0;
  // In a notebook's frame the page has no address of its own to change.
  if (location.protocol !== "about:") history.replaceState(null, "", `#${ui.kernel.selectedIndex}/${position}`);
}

function showKernel(index) {
  ui.kernel.selectedIndex = Math.max(0, Math.min(index, report.kernels.length - 1));
  kernel = report.kernels[ui.kernel.selectedIndex];
  drawTimeline();
  show(position);
}

function nextChange(direction) {
  let index = position + direction;
  while (kernel.stages[index] && !kernel.stages[index].text) index += direction;
  show(index);
}

const KEYS = {
  ArrowUp: () => show(position - 1),
  ArrowDown: () => show(position + 1),
  ArrowLeft: () => nextChange(-1),
  ArrowRight: () => nextChange(1),
  Home: () => show(0),
  End: () => show(Infinity),
  "[": () => showKernel(ui.kernel.selectedIndex - 1),
  "]": () => showKernel(ui.kernel.selectedIndex + 1),
  "/": () => ui.find.select(),
};

document.onkeydown = (event) => {
  if (event.target === ui.find && event.key === "Enter") ui.find.blur();
  if (event.target === ui.find || event.target === ui.kernel || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
};
ui.find.oninput = () => showKernel(ui.kernel.selectedIndex);
ui.kernel.onchange = () => showKernel(ui.kernel.selectedIndex);
ui.kernel.append(...report.kernels.map((each) => new Option(each.name)));
document.title = ui.title.textContent = report.title;

const [kernelInLink, stageInLink] = location.hash.slice(1).split("/").map((part) => parseInt(part) || 0);
position = stageInLink ?? 0;
showKernel(kernelInLink);
