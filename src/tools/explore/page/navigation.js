// The address says what is shown: `#/kernel=NAME&pass=simplify:2`, or `view=hlsl&line=12`, with `with` for a setting and
// `find` for a search. Every control only changes the address.
const state = {};
/** In a notebook's frame the page has no address of its own, so it keeps one here. */
const isInFrame = location.protocol === "about:";
let addressInFrame = "";
let lastDrawn = {};

/** The address of a view. It keeps the present kernel, setting and search, unless `target` has others. */
function addressOf(target) {
  const parameters = { kernel: state.kernel.name, with: state.setting.label, ...target, find: ui.find.value };
  if (parameters.with === report.settings[0].label) delete parameters.with;
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${query.toString().replaceAll("%3A", ":")}`;
}

function go(target, how = "push") {
  const address = addressOf(target);
  if (isInFrame) addressInFrame = address;
  else if (address !== location.hash) history[`${how}State`](null, "", address);
  draw();
}

function link(target, className, ...children) {
  const node = withAttributes(element("a", className, ...children), { href: addressOf(target) });
  node.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(target);
  };
  return node;
}

/** What is being shown, as a target for `go`. */
function presentView() {
  return { view: state.view, pass: state.stage?.name, line: state.line, source: state.source };
}

/** A name that this report lacks falls back to the first kernel, or to the overview. */
function readAddress() {
  const parameters = new URLSearchParams((isInFrame ? addressInFrame : location.hash).replace(/^#\/?/, ""));
  state.setting = report.settings.find((each) => each.label === parameters.get("with")) ?? report.settings[0];
  const { kernels } = state.setting;
  const failed = kernels.find((each) => each.stopped?.kind === "error");
  state.kernel = kernels.find((each) => each.name === parameters.get("kernel")) ?? failed ?? kernels[0];
  state.stage = state.kernel.stages.find((each) => each.name === parameters.get("pass"));
  const views = ["overview", "hlsl", ...(report.settings.length > 1 ? ["compare"] : [])];
  const fallback = failed && !parameters.size ? "hlsl" : "overview";
  state.view = state.stage ? undefined : (views.find((view) => view === parameters.get("view")) ?? fallback);
  [state.line, state.source] = ["line", "source"].map((name) => parseInt(parameters.get(name)) || undefined);
  const wanted = parameters.get("find") ?? "";
  if (ui.find.value !== wanted) ui.find.value = wanted;
  ui.kernel.selectedIndex = kernels.indexOf(state.kernel);
  ui.setting.selectedIndex = report.settings.indexOf(state.setting);
}

/** How often the search finds its text in each stage, and in the HLSL. */
function searchCounts() {
  const { lines, stages, hlsl } = state.kernel;
  const inLine = lines.map((text) => matches(text).length);
  let latest = 0;
  const inStages = stages.map((stage) => (latest = stage.text?.reduce((sum, number) => sum + inLine[number], 0) ?? latest));
  return { inStages, inHlsl: hlsl.reduce((sum, [text]) => sum + matches(text).length, 0) };
}

function drawTimeline() {
  const { stages, stopped } = state.kernel;
  const { inStages, inHlsl } = (state.counts = searchCounts());
  const most = Math.max(1, ...stages.map((stage) => stage.cost));
  const row = (target, className, name, tally, ...rest) => {
    const node = link(target, className, element("span", "name", name), element("span", tally ? "tally" : "", tally ?? ""), ...rest);
    return Object.assign(node, { destination: target });
  };
  const passes = stages.map((stage, n) => {
    const [before, after] = [inStages[n - 1] ?? 0, inStages[n]];
    const cost = element("span", "cost", stage.text ? stage.cost : "");
    cost.style.setProperty("--share", stage.text ? `${(100 * stage.cost) / most}%` : "0");
    return row({ pass: stage.name }, stage.text ? "" : "unchanged", stage.name, before === after ? null : `${before} → ${after}`, cost);
  });
  ui.timeline.replaceChildren(
    row({ view: "overview" }, "whole", "Overview"),
    ...(report.settings.length > 1 ? [row({ view: "compare" }, "whole", "Compare")] : []),
    ...passes,
    row({ view: "hlsl" }, `whole ${stopped?.kind ?? ""}`, stopped?.kind === "error" ? "Error" : "HLSL", inHlsl ? `${inHlsl}` : null),
  );
}

function searchSummary() {
  if (!ui.find.value) return "";
  const { inStages, inHlsl } = state.counts;
  const stagesWithIt = inStages.filter((count, n) => count && state.kernel.stages[n].text).length;
  if (!stagesWithIt && !inHlsl) return "Nothing found in this kernel";
  const here = state.stage ? `${inStages[state.kernel.stages.indexOf(state.stage)]} here; ` : "";
  return `${here}${inHlsl} in the HLSL; found in ${counted(stagesWithIt, "stage")}`;
}

function draw() {
  readAddress();
  const { kernel, view, stage } = state;
  const hadFocus = ui.timeline.contains(document.activeElement);
  const isSameList = lastDrawn.kernel === kernel && lastDrawn.find === ui.find.value;
  if (!isSameList) drawTimeline();
  ui.timeline.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const current = [...ui.timeline.children].find(({ destination }) => destination.view === view && destination.pass === stage?.name);
  current.setAttribute("aria-current", "page");
  // The Tab key passes the timeline in one step, and the arrow keys move within it.
  for (const row of ui.timeline.children) row.tabIndex = row === current ? 0 : -1;
  current.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (hadFocus) current.focus();

  const isNewView = !isSameList || lastDrawn.view !== view || lastDrawn.stage !== stage;
  if (isNewView) {
    const viewHadFocus = ui.view.contains(document.activeElement);
    const views = { overview: overviewView, compare: comparisonView, hlsl: hlslView };
    ui.view.replaceChildren(...(stage ? passView(stage) : views[view]()));
    ui.view.scrollTop = 0;
    ui.view.querySelector(".code .found")?.scrollIntoView({ block: "nearest" });
    if (viewHadFocus) ui.view.focus({ preventScroll: true });
  }
  if (view === "hlsl") markChosenLines(isNewView);
  ui.found.textContent = searchSummary();
  document.title = `${current.firstChild.textContent} · ${kernel.name} · ${report.title}`;
  lastDrawn = { kernel, view, stage, find: ui.find.value };
}

/** Goes to the next row of the timeline in a direction, among those that match a selector. */
function step(direction, selector = "a") {
  let row = ui.timeline.querySelector("[aria-current]");
  do row = row[direction];
  while (row && !row.matches(selector));
  visit(row);
}

function visit(row) {
  if (!row) return;
  row.focus();
  go(row.destination);
}

function showKernel(index) {
  const kernel = state.setting.kernels[index];
  if (kernel) go({ view: state.view, pass: state.stage?.name, kernel: kernel.name });
}

const KEYS = {
  ArrowUp: () => step("previousSibling"),
  ArrowDown: () => step("nextSibling"),
  ArrowLeft: () => step("previousSibling", ":not(.unchanged)"),
  ArrowRight: () => step("nextSibling", ":not(.unchanged)"),
  Home: () => visit(ui.timeline.firstChild),
  End: () => visit(ui.timeline.lastChild),
  "[": () => showKernel(ui.kernel.selectedIndex - 1),
  "]": () => showKernel(ui.kernel.selectedIndex + 1),
  "/": () => ui.find.select(),
};

document.onkeydown = (event) => {
  if (event.target === ui.find && event.key === "Enter") ui.timeline.querySelector("[aria-current]").focus();
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  // Inside the view, these keys scroll it.
  const scrolls = ui.view.contains(event.target) && ["ArrowUp", "ArrowDown", "Home", "End"].includes(event.key);
  if (scrolls || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
};
ui.find.oninput = () => go(presentView(), "replace");
ui.kernel.onchange = () => showKernel(ui.kernel.selectedIndex);
ui.setting.onchange = () => go({ view: state.view, pass: state.stage?.name, with: report.settings[ui.setting.selectedIndex].label });
window.onhashchange = draw;

ui.title.textContent = report.title;
ui.kernel.append(...report.settings[0].kernels.map((kernel) => new Option(kernel.name)));
ui.setting.append(...report.settings.map((setting) => new Option(setting.label)));
ui.setting.hidden = report.settings.length === 1;
draw();
