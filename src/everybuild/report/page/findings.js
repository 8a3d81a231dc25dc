// The findings of the selected configurations.

const cards = new Map();

function placeLink(file, line) {
  const text = `${file}:${line}`;
  if (!sourceFiles.has(file)) return element("span", { class: "place" }, text);
  return button({ class: "place", title: "Show it in the source" }, () => goToSource(file, line), text);
}

function excerptOf(finding, { file, rows }) {
  const isMain = (number) => file === finding.file && number === finding.line;
  const drawn = rows.map(([number, text, remark], at) => {
    const look = `${isMain(number) ? "culprit" : ""} ${at && rows[at - 1][0] < number - 1 ? "after-gap" : ""}`;
    return codeRow(number, text, look, remark && element("span", { class: "remark" }, remark));
  });
  return element(
    "div",
    { class: "excerpt" },
    placeLink(file, file === finding.file ? finding.line : rows[0][0]),
    element("table", { class: "code" }, ...drawn),
  );
}

function command(text) {
  const code = element("code", { tabindex: 0 }, text);
  const copy = button({}, async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // the browser gives this page no clipboard
    }
  }, "Copy");
  return element("div", { class: "command" }, code, copy);
}

function cardOf(finding) {
  const aside = (text) => element("span", { class: "quiet" }, ` ${text}`);
  const facts = [
    ["fails when", element("code", { class: "condition" }, finding.condition), aside(finding.reach)],
    ["builds with", finding.buildsWith, aside(`(from ${finding.witness})`)],
    ["reproduce", finding.reproduce && command(finding.reproduce)],
    ["toolchain", finding.setup && element("details", {}, element("summary", {}, "install"), command(finding.setup))],
  ].filter(([, value]) => value);
  return element(
    "article",
    { class: `card finding ${finding.known ? "known" : ""}` },
    element(
      "h3",
      {},
      element("span", { class: "tag fails" }, finding.kind),
      finding.known && element("span", { class: "tag never" }, "in the baseline"),
      finding.message,
    ),
    ...finding.excerpts.map((excerpt) => excerptOf(finding, excerpt)),
    element("dl", {}, ...facts.flatMap(([title, ...rest]) => [element("dt", {}, title), element("dd", {}, ...rest)])),
  );
}

function showFindings() {
  const verdict = verdictOn(isUntouched && !chosenCell ? new Map() : selection());
  for (const finding of verdict.findings) if (!cards.has(finding)) cards.set(finding, cardOf(finding));
  const leftOut = report.findingsLeftOut && `${counted(report.findingsLeftOut, "more finding")}: see --format json.`;
  const none = verdict.failing ? "" : chosenCell || (filters.size && !isUntouched) ? "No finding here." : "No finding.";
  byId("findings").replaceChildren(
    ...verdict.findings.map((finding) => cards.get(finding)),
    ...[none, leftOut].filter(Boolean).map((text) => element("p", { class: "card quiet" }, text)),
  );
  byId("selection").textContent = `${chosenCell ? `${nameOf(chosenCell)}, ` : ""}${inWords(verdict)}`;
  byId("show-all").hidden = !chosenCell;
}
