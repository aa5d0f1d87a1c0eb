// The address's fragment holds the filter, the search and the open case, so links, Back and reloading all work.
const { cases, armDiffs, raters } = JSON.parse(document.getElementById("data").textContent);
const rows = [...document.querySelectorAll("tr[data-case]")];
const grid = document.querySelector(".grid tbody");
const dialog = document.querySelector("dialog");
const filters = [...document.querySelectorAll("[name=filter]")];
const [search, armChoice] = ["search", "arm"].map((id) => document.getElementById(id));
const linkOf = (row) => row.querySelector("a");
let current = rows[0], listed = rows, listedFor, latestShowing = 0;

function currentView() {
  const { filter = "", arm = "", search = "", ...rest } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...rest, filter, arm, search };
}

// Only opening a case makes a step in the history, so that one Back closes it.
function go(changes, isStep) {
  const address = `#${new URLSearchParams(Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value))}`;
  if (isStep) history.pushState({ isStep }, "", address);
  else history.replaceState(history.state, "", address);
  return show();
}

const goToCase = (id, isStep) => go({ case: id, unit: "" }, isStep);
const closeCase = () => (history.state?.isStep ? history.back() : go({ case: "", unit: "", compare: "" }));

// The grid is one stop for the Tab key, and the arrow keys move within it.
function choose(row) {
  linkOf(current).tabIndex = -1;
  current = row;
  linkOf(row).tabIndex = 0;
}

const neighbour = (step) => listed[listed.indexOf(current) + step] ?? current;

// How far a filter applies to a case, or -Infinity if it does not.
function degreeOf(index, filter, arm) {
  const byArm = Object.entries(cases[index].filters[filter] ?? {});
  return filter ? Math.max(...byArm.filter(([name]) => !arm || name === arm).map(([, degree]) => degree)) : 0;
}

async function list({ filter, arm, wanted }, isLatest) {
  const status = document.getElementById("shown"), found = [];
  if (wanted) status.textContent = "Searching…";
  for (const [index, { id }] of cases.entries()) {
    if (!wanted || folded(id).includes(wanted) || (await caseHolds(index, wanted))) found.push(index);
    if (!isLatest()) return;
  }
  const under = (name) => found.filter((index) => degreeOf(index, name, arm) >= 0);
  for (const input of filters) input.nextElementSibling.textContent = under(input.value).length;
  listed = under(filter).sort((one, other) => degreeOf(other, filter, arm) - degreeOf(one, filter, arm)).map((index) => rows[index]);
  const wantedRows = document.createDocumentFragment();
  for (const row of listed) wantedRows.append(row);
  grid.replaceChildren(wantedRows);
  if (listed.length) choose(listed[0]);
  const rest = [...document.querySelectorAll("main > :not(#cases, #arms)")].map((each) => each.textContent);
  const elsewhere = [holdsText(armDiffs, wanted) && "what differs between the arms", holdsText(rest, wanted) && "the report's other sections"].filter(Boolean);
  status.textContent = `Showing ${listed.length} of ${counted(rows.length, "case")}.${elsewhere.length ? ` The text was found in ${elsewhere.join(", and in ")}.` : ""}`;
}

async function openCase(index, view, isLatest) {
  const data = await caseAt(index);
  if (!isLatest()) return;
  const body = document.getElementById("case-body"), pressed = [...body.querySelectorAll(".picker button")].indexOf(document.activeElement);
  choose(rows[index]);
  document.getElementById("case-title").textContent = visible(cases[index].id);
  body.replaceChildren(...caseBody(data, view, raters));
  if (!dialog.open) dialog.showModal();
  if (pressed >= 0) body.querySelectorAll(".picker button")[pressed]?.focus();
  else dialog.scrollTop = 0;
  if (!dialog.contains(document.activeElement)) document.getElementById("close").focus();
}

async function show() {
  const showing = ++latestShowing, isLatest = () => showing === latestShowing;
  const view = currentView();
  view.wanted = folded(view.search.trim());
  if (!filters.some((input) => input.value === view.filter)) view.filter = "";
  for (const input of filters) input.checked = input.value === view.filter;
  [search.value, armChoice.value] = [view.search, view.arm];
  const listing = JSON.stringify([view.filter, view.arm, view.wanted]);
  if (listing !== listedFor) {
    listedFor = null;
    await list(view, isLatest);
    if (!isLatest()) return;
    listedFor = listing;
  }
  const index = cases.findIndex((each) => each.id === view.case);
  if (index >= 0) return openCase(index, view, isLatest);
  if (view.case) document.getElementById("shown").textContent = `This report has no case "${visible(view.case)}".`;
  if (dialog.open) dialog.close();
}

function showArmDiffs() {
  for (const [arm, files] of armDiffs) {
    const nothing = element("p", "hint", `Nothing sets ${arm} apart: any difference in its results is noise.`);
    document.getElementById("arms").append(...[armDiffs.length > 1 && element("h3", "", arm), ...(files.length ? fileDiffs(files) : [nothing])].filter(Boolean));
  }
}

document.querySelector("main").addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']") ?? event.target.closest("tr[data-case]")?.querySelector("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goToCase(new URLSearchParams(link.getAttribute("href").slice(1)).get("case"), true);
});
grid.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  choose(neighbour(step));
  linkOf(current).focus();
});
const stepTo = (step) => goToCase(cases[neighbour(step).dataset.case].id);
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (step && !(event.altKey || event.metaKey || event.shiftKey)) stepTo(step);
});
dialog.addEventListener("click", (event) => {
  const button = event.target.closest(".picker button");
  if (button) go({ ...button.dataset });
});
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  linkOf(current).focus();
  if (currentView().case) closeCase();
});
document.getElementById("previous").addEventListener("click", () => stepTo(-1));
document.getElementById("next").addEventListener("click", () => stepTo(1));
document.getElementById("close").addEventListener("click", () => dialog.close());
document.querySelector(".controls").addEventListener("input", () =>
  go({ filter: filters.find((input) => input.checked).value, arm: armChoice.value, search: search.value }));
addEventListener("popstate", show);
showArmDiffs();
show();
