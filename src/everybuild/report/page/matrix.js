// The heat map. A selection gives a value for some axes, and the page counts configurations on the decision diagram.

const TOOLKIT = 0;
const ARCH = 1;
const STATES = {
  fails: ["✗", "fails; the stronger the colour, the larger the share"],
  built: ["✓", "checked: built here, and nothing fails"],
  equal: ["=", "equivalent to a configuration that was built"],
  partly: ["◐", "checked in part"],
  unchecked: ["?", "unchecked"],
  outside: ["·", "outside the space"],
};
const filters = new Map();
let chosenCell = null;
// The grid opens on the default options. Until the user chooses something, every finding is listed all the same.
let isUntouched = true;

function selection(cell = chosenCell) {
  return new Map(cell ? [...filters, [TOOLKIT, cell.toolkit], [ARCH, cell.arch]] : filters);
}

// Gives a function from a node to the number of selected configurations in which it holds.
function counter(selected) {
  const sizes = report.axes.map((axis, at) => BigInt(selected.has(at) ? 1 : axis.values.length));
  const known = new Map([[0, 0n], [1, sizes.reduce((product, size) => product * size, 1n)]]);
  return function count(node) {
    if (!known.has(node)) {
      const [at, ...branches] = report.nodes[node];
      const taken = selected.has(at) ? [branches[selected.get(at)]] : branches;
      known.set(node, taken.reduce((sum, branch) => sum + count(branch), 0n) / sizes[at]);
    }
    return known.get(node);
  };
}

function verdictOn(selected) {
  const count = counter(selected);
  const [all, failing, passing] = [report.universe, report.failing, report.passing].map(count);
  const findings = report.findings.filter((finding) => count(finding.node));
  const estimated = findings.some((finding) => !finding.certain);
  let state = count(report.touched) ? "partly" : "unchecked";
  if (passing === all) state = count(report.built) ? "built" : "equal";
  if (failing) state = "fails";
  if (!all) state = "outside";
  return { state, all, failing, passing, findings, estimated };
}

function inWords({ state, all, failing, passing, estimated }) {
  if (state === "outside") return STATES.outside[1];
  const parts = [
    [failing, estimated ? "estimated to fail" : "failing"],
    [passing, state === "equal" ? "equivalent to ones that build" : "passing"],
    [all - failing - passing, state === "unchecked" ? "unchecked" : "not checked in full"],
  ];
  const said = parts.filter(([number]) => number).map(([number, words]) => `${inFull(number)} ${words}`);
  return `${counted(all, "configuration")}: ${said.join(", ")}`;
}

const nameOf = (cell) => `${report.axes[TOOLKIT].values[cell.toolkit]} × ${report.axes[ARCH].values[cell.arch]}`;

function cellButton(cell) {
  const verdict = verdictOn(selection(cell));
  const { state, all, failing } = verdict;
  const words = `${nameOf(cell)}, ${inWords(verdict)}`;
  const share = `${verdict.estimated ? "~" : ""}${inShort(failing)}/${inShort(all)}`;
  const made = button(
    { class: `cell ${state}`, "aria-label": words, title: words, tabindex: -1 },
    () => choose(isChosen(cell) ? null : cell),
    element("span", { class: "mark" }, STATES[state][0]),
    state !== "outside" && element("small", {}, state === "fails" ? share : inShort(all)),
  );
  if (state === "fails") made.style.setProperty("--share", Number((failing * 100n) / all) / 100);
  made.cell = cell;
  return made;
}

const isChosen = (cell) => cell.toolkit === chosenCell?.toolkit && cell.arch === chosenCell?.arch;
const cellButtons = () => [...byId("grid").querySelectorAll("button")];

// The grid is one stop for the Tab key, and the arrow keys move inside it.
function makeTabStop(stop) {
  for (const other of cellButtons()) other.tabIndex = other === stop ? 0 : -1;
}

function choose(cell) {
  chosenCell = cell;
  for (const other of cellButtons()) {
    other.setAttribute("aria-pressed", isChosen(other.cell));
    if (isChosen(other.cell)) makeTabStop(other);
  }
  showFindings();
}

function drawGrid() {
  const [toolkits, archs] = report.axes;
  const titles = archs.used.map((arch) => element("th", { scope: "col" }, archs.values[arch]));
  const rows = toolkits.used.map((toolkit) => {
    const cells = archs.used.map((arch) => element("td", {}, cellButton({ toolkit, arch })));
    return element("tr", {}, element("th", { scope: "row" }, toolkits.values[toolkit]), ...cells);
  });
  byId("grid").replaceChildren(element("tr", {}, element("td"), ...titles), ...rows);
  makeTabStop(cellButtons()[0]);
  choose(chosenCell);
}

function moveInGrid(event) {
  const cells = cellButtons();
  const width = report.axes[ARCH].used.length;
  const at = cells.indexOf(event.target);
  const start = at - (at % width);
  const moves = {
    ArrowLeft: Math.max(at - 1, start),
    ArrowRight: Math.min(at + 1, start + width - 1),
    ArrowUp: at - width,
    ArrowDown: at + width,
    Home: start,
    End: start + width - 1,
  };
  if (event.key === "Escape") choose(null);
  if (!(event.key in moves)) return;
  event.preventDefault();
  const next = cells[moves[event.key]] ?? event.target;
  makeTabStop(next);
  next.focus();
}

function filterFor(axis, at) {
  const options = axis.used.map((value) => element("option", { value }, axis.values[value]));
  const select = element("select", { name: axis.name }, element("option", { value: "" }, "any"), ...options);
  if (axis.usual !== null) {
    select.value = axis.usual;
    filters.set(at, axis.usual);
  }
  select.addEventListener("change", () => {
    isUntouched = false;
    if (select.value) filters.set(at, Number(select.value));
    else filters.delete(at);
    drawGrid();
  });
  return element("label", {}, element("span", {}, axis.name), select);
}

function setUpMatrix() {
  report.axes.forEach((axis, at) => at > ARCH && axis.used.length > 1 && byId("filters").append(filterFor(axis, at)));
  for (const [state, [mark, meaning]] of Object.entries(STATES)) {
    byId("legend").append(element("li", {}, element("span", { class: `cell ${state}` }, mark), meaning));
  }
  byId("grid").addEventListener("keydown", moveInGrid);
  byId("show-all").addEventListener("click", () => {
    choose(null);
    cellButtons().find((cell) => cell.tabIndex === 0).focus();
  });
  drawGrid();
}
