"use strict";
const $ = (id) => document.getElementById(id);
const { packet, asked, keys, draft } = JSON.parse($("data").textContent);
const questions = new Map(packet.questions.map((each) => [each.name, each]));
const adjudication = Boolean(packet.disputes);
const slotsOf = (id) => (asked[id] ?? []).map((name) => ({ id, name }));
const screens = packet.outputs
  .map((output) => ({ output, slots: [output, ...(output.items ?? [])].flatMap((each) => slotsOf(each.id)) }))
  .filter((screen) => screen.slots.length);
const shelf = `labels/${packet.digest}/${adjudication}/`;

let work = { rater: "", answers: {}, screen: 0, kind: null, blind: null, unsent: false };
let slot = 0;

// Text from outputs only ever becomes text nodes.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const answerOf = ({ id, name }) => work.answers[`${id} ${name}`];
const isDone = (screen) => screen.slots.every(answerOf);
const left = () => screens.filter((screen) => !isDone(screen)).length;

// Saving

function labelsFile() {
  const labels = Object.keys(asked)
    .map((id) => Object.fromEntries([["id", id], ...slotsOf(id).filter(answerOf).map((each) => [each.name, answerOf(each)])]))
    .filter((row) => Object.keys(row).length > 1);
  return { packet: packet.digest, adjudication, rater: work.rater, kind: work.kind, blind: work.blind, labels };
}

function takeOver(file) {
  const given = file.labels.flatMap((row) => slotsOf(row.id).map(({ id, name }) => [`${id} ${name}`, name, row[name]]));
  const valid = given.filter(([, name, value]) => Object.hasOwn(keys[name], value));
  Object.assign(work, { kind: file.kind ?? null, blind: file.blind ?? null });
  work.answers = Object.fromEntries(valid.map(([key, , value]) => [key, String(value)]));
}

function attempt(action) {
  try {
    return action();
  } catch {
    return null; // Some browsers refuse storage to a local file.
  }
}

function say(text, trouble = false) {
  $("saved").textContent = text;
  $("saved").classList.toggle("trouble", trouble);
}

const keep = () => attempt(() => localStorage.setItem(shelf + work.rater, JSON.stringify(work)) ?? true);

let sending = false;
async function send() {
  if (sending || !work.unsent) return;
  sending = true;
  const body = JSON.stringify(labelsFile());
  const sent = await fetch("draft", { method: "PUT", body }).then((answer) => answer.ok, () => false);
  sending = false;
  work.unsent = !sent || body !== JSON.stringify(labelsFile());
  keep();
  if (!sent) say("The daemon is not saving. Use Finish to save a file.", true);
  else if (!work.unsent) say("Saved");
  if (work.unsent) setTimeout(send, sent ? 0 : 5000);
}

function save() {
  work.unsent = Boolean(draft);
  const kept = keep();
  if (draft) {
    say("Saving…");
    send();
  } else {
    say(kept ? "Saved in this browser" : "This browser saves nothing. Use Finish to save a file.", !kept);
  }
}

// Drawing

function jsonElement(value) {
  if (value === null || typeof value !== "object" || !Object.keys(value).length) {
    return element("div", "text", typeof value === "string" ? value : JSON.stringify(value));
  }
  if (Array.isArray(value)) return element("ol", "json", ...value.map((each) => element("li", "", jsonElement(each))));
  return element("dl", "", ...Object.entries(value).flatMap(([key, each]) => [element("dt", "", key), element("dd", "", jsonElement(each))]));
}

// JSON is laid out and fenced code set apart. Other Markdown stays as it was written, to be judged as such.
function textElements(text) {
  const parts = text.split(/^```[\w+-]*[ \t]*$/m);
  return (parts.length % 2 ? parts : [text]).flatMap((part, index) => {
    const keepingNumbers = (_, value, context) => (typeof value === "number" ? (context?.source ?? value) : value);
    const laidOut = /^\s*[[{]/.test(part) && attempt(() => jsonElement(JSON.parse(part, keepingNumbers)));
    return part.trim() ? [laidOut || element("div", index % 2 ? "code block" : "text", part.replace(/^\n+|\n+$/g, ""))] : [];
  });
}

function diffOf([path, diff]) {
  const lines = diff.split("\n").map((line) => element("div", { "+": "added", "-": "removed" }[line[0]] ?? "", line || " "));
  return Object.assign(element("details", "diff", element("summary", "", path), ...lines), { open: true });
}

function slotElement(own, index) {
  const question = questions.get(own.name);
  const answers = element("div", "answers");
  Object.assign(answers, { role: "radiogroup", ariaLabel: question.ask });
  for (const value of [...question.values, ...(question.allow_unresolved ? ["unresolved"] : [])]) {
    const key = keys[own.name][value];
    const button = element("button", "", value, ...(key === value ? [] : [element("kbd", "", key)]));
    Object.assign(button, { role: "radio", ariaLabel: value, value, tabIndex: -1, onclick: () => answer(index, value) });
    answers.append(button);
  }
  const given = packet.disputes?.[own.id][own.name];
  const said = given ? [element("p", "hint", `The raters said: ${given.join(", ")}`)] : [];
  return element("div", "slot", element("p", "", question.ask), ...said, answers);
}

function show(number) {
  work.screen = Math.max(0, Math.min(screens.length - 1, number));
  const { output, slots } = screens[work.screen];
  const changes = Object.entries(output.changes ?? {});
  $("subject").replaceChildren(
    element("h2", "", "Task"),
    element("div", "task", ...textElements(output.task)),
    element("h2", "", "Output ", element("code", "", output.id)),
    ...(output.text.trim() ? textElements(output.text) : [element("p", "hint", "It gave no text.")]),
    ...(changes.length ? [element("h2", "", "Changed files"), ...changes.map(diffOf)] : []),
  );
  const about = (id) => slots.flatMap((each, index) => (each.id === id ? [slotElement(each, index)] : []));
  const items = (output.items ?? []).filter((item) => asked[item.id]).map((item) => {
    const title = `${item.of.replace(/^\.?$/, "item")} · ${item.id.split(".")[1]}`;
    return element("div", "item", element("p", "hint", title), element("div", "text", item.text), ...about(item.id));
  });
  $("questions").replaceChildren(...about(output.id), ...items);
  $("subject").scrollTop = $("questions").scrollTop = 0;
  $("subject").focus({ preventScroll: true });
  slot = Math.max(0, slots.findIndex((each) => !answerOf(each)));
  keep();
  refresh();
}

function refresh() {
  const screen = screens[work.screen];
  $("questions").querySelectorAll(".slot").forEach((drawn, index) => {
    drawn.classList.toggle("current", index === slot);
    if (index === slot) drawn.scrollIntoView({ block: "nearest" });
    for (const button of drawn.querySelectorAll("button")) button.ariaChecked = button.value === answerOf(screen.slots[index]);
  });
  screens.forEach((each, index) => {
    const title = `${index + 1} of ${screens.length}${isDone(each) ? " ✓" : ""}`;
    if ($("jump").options[index]?.text !== title) $("jump").options[index] = new Option(title);
  });
  $("jump").selectedIndex = work.screen;
  Object.assign($("progress"), { max: screens.length, value: screens.length - left() });
  $("count").textContent = `${screens.length - left()} of ${screens.length} done`;
  $("previous").disabled = work.screen === 0;
  $("next").classList.toggle("main", isDone(screen));
  $("finish").classList.toggle("main", !left());
}

// Acting

function answer(index, value) {
  const { slots } = screens[work.screen];
  work.answers[`${slots[index].id} ${slots[index].name}`] = value;
  slot = value ? Math.min(index + 1, slots.length - 1) : index;
  $("subject").focus({ preventScroll: true });
  save();
  refresh();
}

function moveSlot(step) {
  slot = Math.max(0, Math.min(screens[work.screen].slots.length - 1, slot + step));
  refresh();
}

function nextUnanswered() {
  const ahead = screens.map((_, step) => (work.screen + 1 + step) % screens.length);
  const found = ahead.find((index) => !isDone(screens[index]));
  if (found === undefined) finish();
  else show(found);
}

function finish() {
  const stated = work.kind !== null && work.blind !== null;
  const command = `trialctl review ${adjudication ? "adjudicate" : "submit"} ${packet.digest.slice(0, 12)}`;
  const handing = draft
    ? `They are saved on the daemon. To hand them in for good, you or the organizer run:\n${command} --rater '${work.rater.replaceAll("'", "'\\''")}'`
    : "Save the file, and send it to the organizer.";
  $("closing-title").textContent = left() ? `${left()} of ${screens.length} still to label` : "All labelled. Thank you.";
  $("handing").textContent = left() ? "You can save a file now and load it later." : stated ? handing : "Answer both, please.";
  $("download").disabled = !left() && !stated;
  for (const input of $("closing").querySelectorAll("[type=radio]")) input.checked = input.value === String(work[input.name]);
  if (!$("closing").open) $("closing").showModal();
}

function toggleGuide() {
  $("guide").hidden = !$("guide").hidden;
  $("toggle-guide").ariaPressed = !$("guide").hidden;
}

const actions = {
  ArrowLeft: () => show(work.screen - 1),
  ArrowRight: () => show(work.screen + 1),
  ArrowUp: () => moveSlot(-1),
  ArrowDown: () => moveSlot(1),
  k: () => moveSlot(-1),
  j: () => moveSlot(1),
  Enter: nextUnanswered,
  Backspace: () => answer(slot, undefined),
  g: toggleGuide,
};

document.addEventListener("keydown", (event) => {
  const isTheirs = event.target.closest("dialog, select") || (event.key === "Enter" && event.target.closest("button, summary"));
  if (isTheirs || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const own = screens[work.screen]?.slots[slot];
  const value = own && Object.keys(keys[own.name]).find((each) => keys[own.name][each] === key);
  if (!own || !(value || actions[key])) return;
  event.preventDefault();
  if (!value) actions[key]();
  else if (!event.repeat) answer(slot, value); // A key held down would answer every question.
});

$("previous").onclick = actions.ArrowLeft;
$("next").onclick = nextUnanswered;
$("finish").onclick = finish;
$("toggle-guide").onclick = toggleGuide;
$("jump").onchange = (event) => show(event.target.selectedIndex);
$("back").onclick = () => $("closing").close();
$("closing").onclose = () => $("subject").focus();
$("load").onclick = () => $("file").click();

$("closing").onchange = async ({ target }) => {
  if (target.type === "radio") {
    work[target.name] = target.name === "blind" ? target.value === "true" : target.value;
  } else {
    const text = await target.files[0].text();
    const file = attempt(() => JSON.parse(text));
    target.value = "";
    if (file?.packet !== packet.digest || Boolean(file.adjudication) !== adjudication || file.rater !== work.rater) {
      $("handing").textContent = `That file does not hold the labels of ${work.rater} for these outputs.`;
      return;
    }
    takeOver(file);
    show(work.screen);
  }
  save();
  finish();
};

$("download").onclick = () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(labelsFile(), null, 1)], { type: "application/json" }));
  Object.assign(element("a", ""), { href, download: `labels-${work.rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json` }).click();
};

// Or a second tab would save its older answers over these.
addEventListener("storage", ({ key, newValue }) => {
  if (key !== shelf + work.rater || !newValue) return;
  const { answers, kind, blind } = JSON.parse(newValue);
  Object.assign(work, { answers, kind, blind });
  refresh();
});

function start(rater) {
  work = attempt(() => JSON.parse(localStorage.getItem(shelf + rater))) ?? { ...work, rater };
  if (draft && !work.unsent) takeOver(draft);
  attempt(() => sessionStorage.setItem(shelf, rater));
  $("who").textContent = rater;
  if (screens.length) show(work.screen);
  else finish();
  send();
}

const known = draft?.rater ?? attempt(() => sessionStorage.getItem(shelf));
if (known) {
  start(known);
} else {
  const names = (attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(shelf));
  $("known").append(...names.map((key) => new Option(key.slice(shelf.length))));
  $("welcome").onclose = () => ($("name").value.trim() ? start($("name").value.trim()) : $("welcome").showModal());
  $("welcome").showModal();
}
