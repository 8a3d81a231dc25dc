// The page's header and lists, and the code that starts it.

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  let dark = system.matches;
  const apply = (wanted) => {
    dark = wanted;
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light theme" : "Dark theme";
  };
  byId("theme").addEventListener("click", () => apply(!dark));
  system.addEventListener("change", () => apply(system.matches));
  apply(dark);
}

function addList(title, items) {
  const list = element("ul", { class: "remarks" }, ...items.map((item) => element("li", {}, item)));
  if (items.length) byId("remarks").append(element("section", { class: "card" }, element("h2", {}, title), list));
}

document.title = `${report.project} · everybuild`;
byId("project").textContent = report.project;
byId("summary").append(element("span", { class: `cell ${report.verdict}` }, STATES[report.verdict][0]), report.summary);
byId("version").textContent = `everybuild ${report.version}`;
setUpTheme();
setUpMatrix();
setUpSource();
addList("Unchecked", report.unchecked);
addList("Hazards", report.hazards);
addList("Notes", report.notes);
