// One file, with the condition of each region and whether a compiler saw it.

const sourceFiles = new Map(report.sources.files.map((file) => [file.name, file]));

function regionTag({ state, condition, side, seen, of, why }) {
  if (state === "never") return element("span", { class: "tag never" }, "· never compiled");
  const where = `${condition}${side && `, ${side} only`}`;
  const verdict = state === "seen" ? `✓ seen by a compiler, for ${inFull(seen)} of` : "? seen by no compiler, in";
  const total = counted(of, "configuration");
  return element("span", { class: `tag ${state}` }, element("b", {}, where), ` ${verdict} ${total}${why && `: ${why}`}`);
}

function drawSource(name) {
  const file = sourceFiles.get(name);
  const lines = file.text.split("\n");
  const looks = lines.map(() => "");
  const remarks = lines.map(() => []);
  // Inner regions come after the outer ones, and so paint over them.
  for (const region of file.regions) {
    looks.fill(region.state, region.first - 1, region.last);
    remarks[region.guard - 1]?.push(regionTag(region));
  }
  for (const finding of report.findings.filter(({ file, line }) => file === name && line <= lines.length)) {
    looks[finding.line - 1] += " culprit";
    remarks[finding.line - 1]?.push(element("span", { class: "tag fails" }, `✗ ${finding.message}`));
  }
  const caption = element("caption", {}, "The whole file", regionTag(file.regions[0]));
  const table = element("table", { class: "code" }, caption);
  lines.forEach((text, at) => table.append(codeRow(at + 1, text, looks[at], ...remarks[at])));
  byId("file").value = name;
  byId("listing").replaceChildren(table);
  byId("listing").scrollTop = 0;
  return table;
}

function goToSource(name, line) {
  const row = drawSource(name).rows[line - 1] ?? byId("listing");
  if (row.tagName === "TR") row.tabIndex = -1;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "center" });
}

function setUpSource() {
  const { files, leftOut } = report.sources;
  byId("source").hidden = !files.length && !leftOut;
  if (leftOut) byId("files-left-out").textContent = `${counted(leftOut, "more file")} did not fit into this page.`;
  for (const { name, regions } of files) {
    const unseen = regions.filter(({ state }) => state === "unseen").length;
    const label = unseen ? `${name} (${counted(unseen, "region")} unseen)` : name;
    byId("file").append(element("option", { value: name }, label));
  }
  byId("file").addEventListener("change", (event) => drawSource(event.target.value));
  if (files.length) drawSource(report.findings.find(({ file }) => sourceFiles.has(file))?.file ?? files[0].name);
}
