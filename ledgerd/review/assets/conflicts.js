// Asks which of two answers to one question stands.
const CONFLICTS_LISTED = 100;
const STATEMENT_TITLES = { kind: "Who made the labels", blind: "You did not know where the outputs came from" };

let conflictsAsked = ""; // So that the rater can put the question off, until there is a new one.

function titleOf(key) {
  const number = screens.findIndex((screen) => screen.slots.some((slot) => slot.key === key)) + 1;
  const [id, name] = key.split(" "), item = id.split(".")[1];
  return STATEMENT_TITLES[key] ?? `Output ${number}${item ? `, item ${item}` : ""}: ${questions.get(name)?.ask ?? name}`;
}

function conflictElement(conflict) {
  const choice = (text, useOffer) => Object.assign(element("button", "", text), { onclick: () => draft.settle([conflict], useOffer) });
  return element(
    "li",
    "",
    element("p", "", titleOf(conflict.key)),
    choice(conflict.current === null ? "Keep it unanswered" : `Keep ${conflict.current}`, false),
    choice(`${conflict.value === null ? "Clear it, as in" : `Use ${conflict.value} from`} ${conflict.source}`, true),
  );
}

function drawConflicts() {
  const conflicts = draft.isClosed ? [] : draft.conflicts.map((each) => ({ ...each, current: draft.value(each.key) }));
  const described = JSON.stringify(conflicts);
  if (described === conflictsAsked || isTyping()) return;
  conflictsAsked = described;
  if (!conflicts.length) return $("conflicts").close();
  const more = conflicts.length - CONFLICTS_LISTED;
  $("conflicts-title").textContent = `You have two answers to ${counted(conflicts.length, "question")}`;
  $("conflict-list").replaceChildren(...conflicts.slice(0, CONFLICTS_LISTED).map(conflictElement), more > 0 ? `And ${more} more.` : "");
  $("keep-all").onclick = () => draft.settle(conflicts, false);
  $("use-all").onclick = () => draft.settle(conflicts, true);
  askAboutConflicts();
}

function askAboutConflicts() {
  if (!$("conflicts").open) $("conflicts").showModal();
  $("conflicts-title").focus(); // Not a button, which the rater's next Enter would press.
}
