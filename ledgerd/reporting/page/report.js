"use strict";
// Text reaches the page only as text nodes, never as markup.
const cases = JSON.parse(document.getElementById("data").textContent);
const rows = [...document.querySelectorAll("tr[data-case]")];
const dialog = document.querySelector("dialog");
const search = document.getElementById("search");
let current = rows[0];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const badge = (outcome) => element("span", `badge ${outcome}`, outcome.replace("_", " "));
const titled = (tag, title, text) => (text ? [element(tag, "hint", title), element("pre", "", text)] : []);

function gradeLines(unit) {
  if (!unit.text) return Object.entries(unit.grades).map(([name, outcome]) => element("p", "", badge(outcome), ` ${name}`));
  return Object.entries(unit.text.grades).flatMap(([name, grade]) => {
    const scores = Object.entries(grade.scores).map(([score, value]) => `${score} ${+value.toPrecision(3)}`);
    const facts = [grade.model_labelled && "model-labelled", ...scores].filter(Boolean).join(" · ");
    return [element("p", "", badge(grade.outcome), ` ${name} `, element("small", "", facts)), grade.reason && element("pre", "", grade.reason)];
  });
}

function callLines(calls) {
  const lines = calls.map((call) =>
    element("details", "", element("summary", "", `${call.tool} ${call.arguments} `, call.status === "error" && badge("error")),
      element("pre", "", call.result || "No result was kept.")));
  return lines.length ? [element("p", "hint", "Tool calls"), ...lines] : [];
}

function unitCard(unit) {
  const text = unit.text || { calls: [], changes: [] };
  const grades = gradeLines(unit);
  return element("div", "unit",
    element("p", "", element("strong", "", unit.arm), " ", badge(unit.outcome), " ", element("small", "", unit.facts.join(" · "))),
    ...titled("p", "Failure", text.failure), ...callLines(text.calls), ...titled("p", "Files", text.changes.join("\n")),
    ...titled("p", "Answer", text.answer), grades.length && element("p", "hint", "Grades"), ...grades);
}

function openCase(row) {
  const { id, text, pairs } = cases[row.dataset.case];
  choose(row);
  document.getElementById("case-title").textContent = id;
  document.getElementById("case-body").replaceChildren(
    ...titled("h3", "Prompt", text?.prompt), ...titled("h3", "Expected", text?.expected),
    ...pairs.flatMap((pair, index) => [element("h3", "", `Repetition ${index + 1}`), element("div", "pair", ...pair.map(unitCard))]));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// The grid is one stop for the Tab key, and the arrow keys move within it.
function choose(row) {
  current.querySelector("button").tabIndex = -1;
  current = row;
  row.querySelector("button").tabIndex = 0;
}

function neighbour(step) {
  const visible = rows.filter((row) => !row.hidden);
  return visible[visible.indexOf(current) + step] || current;
}

function filter() {
  const mark = document.querySelector("[name=filter]:checked").value;
  const wanted = search.value.toLowerCase();
  for (const row of rows) {
    row.hidden = !row.dataset.marks.includes(mark) || !cases[row.dataset.case].id.toLowerCase().includes(wanted);
  }
  const visible = rows.filter((row) => !row.hidden);
  if (visible.length) choose(visible[0]);
  document.getElementById("shown").textContent = `Showing ${visible.length} of ${rows.length} cases.`;
}

const grid = document.querySelector(".grid tbody");
grid.addEventListener("click", (event) => openCase(event.target.closest("tr")));
grid.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  choose(neighbour(step));
  current.querySelector("button").focus();
});
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (step) openCase(neighbour(step));
});
dialog.addEventListener("close", () => current.querySelector("button").focus());
document.getElementById("previous").addEventListener("click", () => openCase(neighbour(-1)));
document.getElementById("next").addEventListener("click", () => openCase(neighbour(1)));
document.getElementById("close").addEventListener("click", () => dialog.close());
document.querySelector(".controls").addEventListener("input", filter);
filter();
