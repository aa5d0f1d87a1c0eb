// Joins the parts to the keyboard and the buttons, and starts.
const drafts = new Map(); // By rater, so that switching loses nothing where the browser saves nothing.

function draw() {
  if (document.body.classList.contains("vacant")) return;
  if (screens.length) drawAnswers();
  drawStatus();
  if ($("closing").open) drawClosing();
  drawConflicts();
}

function start(rater) {
  draft = drafts.get(raterKey(rater)) ?? new Draft(rater, draw);
  drafts.set(raterKey(rater), Object.assign(draft, { rater }));
  $("who").textContent = rater;
  // In another browser, the first key must not land on an output that is answered already.
  const place = stored(`${draft.storage}screen`) ?? screens.findIndex((screen) => !isDone(screen));
  if (screens.length) show(place);
  if (!screens.length || place < 0) finish();
  draft.sync();
}

function toggleGuide() {
  $("guide").hidden = !$("guide").hidden;
  $("toggle-guide").ariaPressed = !$("guide").hidden;
}

function stepBy(step) {
  endEntry();
  moveTo(slotAt + step);
}

function clearAnswer() {
  endEntry();
  answer(slotAt, null);
}

const actions = {
  ArrowLeft: () => show(screenAt - 1),
  ArrowRight: () => show(screenAt + 1),
  ArrowUp: () => stepBy(-1),
  ArrowDown: () => stepBy(1),
  k: () => stepBy(-1),
  j: () => stepBy(1),
  Enter: () => confirmEntry() || nextUnanswered(),
  Backspace: () => cancelEntry() || clearAnswer(),
  Escape: cancelEntry,
  g: toggleGuide,
};

document.addEventListener("keydown", (event) => {
  const isTheirs = event.target.closest("select") || (event.key === "Enter" && event.target.closest("button, summary"));
  if (isTheirs || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]") || !screens.length) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (Object.hasOwn(actions, key)) actions[key]();
  else if (isTyping() && [" ", "Tab"].includes(key)) confirmEntry();
  else if (key.length > 1 || event.repeat || !typeCharacter(key)) return; // A key held down would answer every question.
  event.preventDefault();
});

$("previous").onclick = actions.ArrowLeft;
$("next").onclick = nextUnanswered;
$("finish").onclick = finish;
$("toggle-guide").onclick = toggleGuide;
$("jump").onchange = (event) => show(event.target.selectedIndex);
$("switch").onclick = () => askForRater(start);
$("decide").onclick = askAboutConflicts;
$("later").onclick = () => $("conflicts").close();
$("back").onclick = () => $("closing").close();
$("closing").onclose = $("conflicts").onclose = () => $("subject").focus();
$("download").onclick = $("rescue").onclick = () => download(draft);
$("load").onclick = () => $("file").click();

$("closing").onchange = async ({ target }) => {
  if (target.type === "radio") return draft.set(target.name, target.value);
  if (!target.files.length) return;
  $("loaded").textContent = load(draft, await target.files[0].text());
  target.value = "";
};

addEventListener("focus", () => draft?.sync());
addEventListener("storage", ({ key }) => key === draft?.store.name && draft?.sync());
addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((each) => each.pending.size && !each.isDownloaded)) event.preventDefault();
});

const known = visit?.rater ?? returningRater();
if (known) start(known);
else askForRater(start);
