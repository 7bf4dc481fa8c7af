// The views of a kernel as a whole: the overview, and two settings side by side.
const SVG = document.createRange().createContextualFragment("<svg></svg>").firstChild.namespaceURI;
const PLOT = { width: 600, height: 120 };

function shape(tag, attributes, ...children) {
  const node = withAttributes(document.createElementNS(SVG, tag), attributes);
  node.append(...children);
  return node;
}

/** The cost of the kernel at `index` after each pass, with a line for each setting. */
function costPlot(index) {
  const traces = report.settings.map((setting) => setting.kernels[index]);
  const most = Math.max(1, ...traces.flatMap((trace) => trace.stages.map((stage) => stage.cost)));
  const summary = traces.map((trace) => `from ${trace.stages[0].cost} to ${trace.stages.at(-1).cost}`).join("; ");
  const viewBox = `0 -4 ${PLOT.width} ${PLOT.height + 4}`;
  const plot = shape("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": `Cost along the passes: ${summary}` });
  const notes = traces.map((trace, setting) => {
    const step = PLOT.width / trace.stages.length;
    const height = (stage) => PLOT.height * (1 - stage.cost / most);
    const path = trace.stages.map((stage, n) => `${n ? "V" : "M0 "}${height(stage)}H${(n + 1) * step}`).join("");
    plot.append(shape("path", { d: path, class: `series series-${setting % 3}` }));
    if (report.settings[setting] === state.setting) {
      trace.stages.forEach((stage, n) => {
        const column = shape("rect", { x: n * step, width: step, height: PLOT.height }, shape("title", {}, `${stage.name}: ${stage.cost}`));
        column.onclick = () => go({ kernel: trace.name, pass: stage.name });
        plot.append(column);
      });
    }
    return element("li", `legend-${setting % 3}`, `${report.settings[setting].label}: `, ...largestSteps(trace, report.settings[setting]));
  });
  const axis = element("div", "axis", element("span", "", "input"), element("span", "", "last pass"));
  const caption = element("figcaption", "", element("ul", "legend", ...notes));
  return element("figure", "", element("div", "axis", `cost, from 0 to ${most.toLocaleString("en")}`), plot, axis, caption);
}

/** Links to the three passes that changed the cost most. */
function largestSteps(trace, setting) {
  const steps = trace.stages.slice(1).map((stage, n) => ({ stage, change: stage.cost - trace.stages[n].cost }));
  const largest = steps.filter((each) => each.change).sort((a, b) => Math.abs(b.change) - Math.abs(a.change)).slice(0, 3);
  const parts = largest.flatMap(({ stage, change }, n) => [
    n ? ", " : "",
    link({ kernel: trace.name, with: setting.label, pass: stage.name }, "", stage.name),
    ` ${change > 0 ? "+" : "−"}${Math.abs(change).toLocaleString("en")}`,
  ]);
  return parts.length ? parts : ["no pass changes the cost"];
}

function kernelTable(indices) {
  const showsSetting = report.settings.length > 1;
  const headings = ["Kernel", ...(showsSetting ? ["Setting"] : []), "Threads", "Shared bytes", "Cost before", "Cost after", "Lines of HLSL"];
  const rows = indices.flatMap((index) =>
    report.settings.map((setting) => {
      const trace = setting.kernels[index];
      const cells = [
        link({ kernel: trace.name, with: setting.label, view: "hlsl" }, "", trace.name),
        ...(showsSetting ? [setting.label] : []),
        trace.threads.map((count) => count ?? "at launch").join(" × "),
        trace.shared_bytes?.toLocaleString("en") ?? "at launch",
        trace.stages[0].cost.toLocaleString("en"),
        trace.stages.at(-1).cost.toLocaleString("en"),
        trace.stopped ? element("span", trace.stopped.kind, trace.stopped.kind) : `${trace.hlsl.length}`,
      ];
      return element("tr", "", ...cells.map((cell, n) => withAttributes(element("td", "", cell), { "data-label": headings[n] })));
    }),
  );
  const head = element("thead", "", element("tr", "", ...headings.map((heading) => element("th", "", heading))));
  return element("table", "", head, element("tbody", "", ...rows));
}

function overviewView() {
  const indices = [...state.setting.kernels.keys()];
  const meaning = "Cost estimates one thread's work, in additions. Code in a loop counts several times.";
  const plots = indices.flatMap((index) => [element("h3", "", state.setting.kernels[index].name), costPlot(index)]);
  return [element("section", "", element("h2", "", "Overview"), element("p", "faint", meaning), kernelTable(indices), ...plots)];
}

function comparisonView() {
  const index = state.setting.kernels.indexOf(state.kernel);
  const [first, other] = [report.settings[0], state.setting === report.settings[0] ? report.settings[1] : state.setting];
  const [before, after] = [first, other].map((setting) => setting.kernels[index].hlsl.map(([text]) => text));
  const heading = element("h2", "", `${first.label} beside ${other.label}`);
  const labels = element("div", "pair labels", element("div", "", `− ${first.label}`), element("div", "", `+ ${other.label}`));
  return [element("section", "", heading, kernelTable([index]), costPlot(index)), labels, diff(before, after, other.kernels[index].against_first)];
}
