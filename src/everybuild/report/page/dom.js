// The scripts of this directory are joined into one, this one first.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

// Strings among the children become text, never markup.
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

function button(attributes, onClick, ...children) {
  const made = element("button", { type: "button", ...attributes }, ...children);
  made.addEventListener("click", onClick);
  return made;
}

const inFull = (number) => number.toLocaleString("en");
const inShort = (number) => number.toLocaleString("en", { notation: number < 1e15 ? "compact" : "scientific" });
const counted = (number, noun) => `${inFull(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;

function codeRow(number, text, look, ...remarks) {
  return element(
    "tr",
    { class: look },
    element("th", { scope: "row" }, String(number)),
    element("td", {}, element("code", {}, text), ...remarks),
  );
}
