// The HLSL beside the input. Choosing a line of either marks its counterparts, and lists the passes that touched them.
const SOURCE_CONTEXT = 3;

/** The places in the input that a line of HLSL came from. */
function placesOf(number) {
  return state.kernel.hlsl[number][1].map((place) => state.kernel.places[place]).filter((place) => place.at);
}

/** A list of lines to choose from. Only the chosen one takes the focus, and the arrow keys move it. */
function pane(label, className, rows, parameter) {
  const node = withAttributes(element("div", `pane code ${className}`), { role: "listbox", "aria-label": label, tabindex: 0 });
  for (const row of rows) node.append(withAttributes(row, { role: "option", "aria-selected": false, id: `${parameter}-${row.dataset.number}` }));
  for (const row of rows.filter((each) => !each.textContent.trim())) row.ariaLabel = "blank";
  const choose = (row, how) => row && go({ view: "hlsl", [parameter]: row.dataset.number }, how);
  node.onclick = (event) => choose(event.target.closest(".line"));
  node.onkeydown = (event) => {
    const current = node.querySelector(".chosen, .related");
    const next = { ArrowUp: current?.previousSibling, ArrowDown: current ? current.nextSibling : node.firstChild, Home: node.firstChild, End: node.lastChild };
    if (!Object.hasOwn(next, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    choose(next[event.key], "replace");
  };
  return element("div", "column", element("h3", "", label), node);
}

function sourcePane() {
  const { places, stages, stopped } = state.kernel;
  const notes = [...places, ...stages.flatMap((stage) => stage.remarks), stopped];
  const numbers = notes.filter((note) => note?.at).map((note) => note.at[0]);
  const first = numbers.reduce((a, b) => Math.min(a, b), report.source.length) - SOURCE_CONTEXT;
  const last = numbers.reduce((a, b) => Math.max(a, b), 0) + SOURCE_CONTEXT;
  const rows = [];
  for (let number = Math.max(numbers.length ? first : 0, 0); number <= last && number < report.source.length; number++) {
    rows.push(line(number, report.source[number]));
  }
  return pane("Input", "input", rows, "source");
}

function hlslView() {
  const { hlsl, stopped } = state.kernel;
  if (stopped) {
    const heading = element("h2", stopped.kind, stopped.kind === "error" ? "The compilation failed" : "No HLSL");
    const reason = element("p", "", ...prose(stopped.message), ...placeOf(stopped));
    const last = state.kernel.stages.at(-1).name;
    const hint = element("p", "", "The last IR is that of ", link({ pass: last }, "", last), ".");
    return [element("div", "tracer", element("section", "", heading, reason, hint), element("div", "panes alone", sourcePane()))];
  }
  const code = pane("HLSL", "hlsl", hlsl.map(([text], number) => line(number, text)), "line");
  const story = withAttributes(element("section", "story"), { tabindex: 0, "aria-label": "How the chosen line came about" });
  return [element("div", "tracer", element("h2", "unseen", "HLSL"), element("div", "panes", code, sourcePane()), story)];
}

/** For each pass that touched some of the places, what stood for those afterwards. */
function storyOf(places) {
  const forms = new Map();
  for (const [stage, text] of places.flatMap((place) => place.touches)) forms.set(stage, [...(forms.get(stage) ?? []), text]);
  const items = [...forms].sort(([a], [b]) => a - b).map(([stage, texts]) => {
    const { name } = state.kernel.stages[stage];
    // A line's first place is the whole, whose form mostly shows the parts too.
    const others = texts.length > 1 ? element("span", "faint", ` and ${counted(texts.length - 1, "other part")}`) : "";
    return element("li", "", link({ pass: name }, "", name), element("span", "", element("code", "", coloured(texts[0])), others));
  });
  return element("ol", "touches", ...items);
}

/** Marks the lines that the address names. The panes stay as they are, so that they keep their focus and scrolling. */
function markChosenLines(isNewView) {
  const { hlsl, stopped } = state.kernel;
  const row = (parameter, number) => document.getElementById(`${parameter}-${number + 1}`);
  for (const old of ui.view.querySelectorAll(".chosen, .related")) {
    old.classList.remove("chosen", "related");
    old.setAttribute("aria-selected", false);
    old.parentNode.removeAttribute("aria-activedescendant");
    old.replaceChildren(coloured(old.textContent));
  }
  const [chosenLine, chosenSource] = [state.line - 1, state.source - 1];
  let [lines, places] = [[], []];
  if (hlsl[chosenLine]) {
    [lines, places] = [[chosenLine], placesOf(chosenLine)];
  } else {
    const isHere = (place) => place.at[0] === chosenSource;
    lines = [...hlsl.keys()].filter((number) => /\w/.test(hlsl[number][0]) && placesOf(number).some(isHere));
    places = [...new Set(lines.toReversed().flatMap(placesOf).filter(isHere))];
  }
  if (stopped?.at && !state.source) places = [stopped];

  lines.forEach((number) => row("line", number).classList.add("related"));
  for (const [number, here] of Map.groupBy(places, (place) => place.at[0])) {
    row("source", number).replaceChildren(coloured(report.source[number], here.map(({ at }) => [at[1], at[2], "origin"])));
    row("source", number).classList.add("related");
  }
  const chosen = hlsl[chosenLine] ? row("line", chosenLine) : row("source", chosenSource);
  chosen?.classList.add("chosen");
  chosen?.setAttribute("aria-selected", true);
  chosen?.parentNode.setAttribute("aria-activedescendant", chosen.id);

  const sourceLines = [...new Set(places.map((place) => place.at[0] + 1))];
  let heading = "Choose a line of the HLSL or of the input.";
  if (hlsl[chosenLine]) {
    const origin = sourceLines.length ? `comes from line ${sourceLines.join(" and line ")} of the input` : "comes from no line of the input";
    heading = `Line ${state.line} of the HLSL ${origin}.`;
  } else if (chosen) {
    heading = `Line ${state.source} of the input has a part in ${counted(lines.length, "line")} of the HLSL.`;
  }
  ui.view.querySelector(".story")?.replaceChildren(element("p", "", heading), storyOf(stopped ? [] : places));

  const counterpart = chosen?.closest(".input") ? row("line", lines[0]) : row("source", places[0]?.at[0]);
  (counterpart?.querySelector(".origin") ?? counterpart)?.scrollIntoView({ block: "center" });
  chosen?.scrollIntoView({ block: isNewView ? "center" : "nearest" });
}
