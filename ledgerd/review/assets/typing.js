// Turns keys into answers. A number may take several keys, and one that is not on the scale records nothing.
const PAUSE_MS = 1000; // Digits that come faster than this may be one number.

// What was typed last. It is "open" while more of it may come, and then "whole" or "wrong".
let entry = null;

const questionAt = (index) => questions.get(slots()[index].name);
const spellingsAt = (index) => Object.entries(keys[slots()[index].name]);
const unsigned = (index, text) => (questionAt(index).type === "scale" ? text.replace(/^\+(?=\d|$)/, "") : text);
const spelt = (index, text) => spellingsAt(index).find(([, key]) => key === unsigned(index, text))?.[0];
const begunBy = (index, text) => spellingsAt(index).filter(([, key]) => key.startsWith(unsigned(index, text)));
const isTyping = () => entry?.state === "open";

function endEntry() {
  entry = null;
}

function entryRemark(index) {
  if (entry?.index !== index || entry.state === "whole") return "";
  const { type, values } = questionAt(index);
  if (isTyping()) return `${entry.text}… Type the rest${spelt(index, entry.text) ? `, or press Enter for ${entry.text}` : ""}.`;
  return `${entry.text.slice(0, 20)} is not an answer here.${type === "scale" ? ` Type ${values[0]} to ${values.at(-1)}.` : ""}`;
}

// `before` is the answer from before the entry's first key, which comes back if the entry turns out wrong.
function enter({ index, text = "", before = draft.value(slots()[index].key) }, character) {
  text += character;
  const value = spelt(index, text), begun = begunBy(index, text).length;
  const state = !begun ? "wrong" : value && begun === 1 ? "whole" : "open";
  const isRecorded = entry?.index === index && entry.isRecorded && text !== character;
  entry = { index, text, before, state, isRecorded: Boolean(value), atMs: Date.now() };
  if (value) answer(index, value, index + (state === "whole"));
  else if (isRecorded) answer(index, before);
  else moveTo(index);
}

function continuesEntry(character) {
  if (!entry || !/[\d.,]/.test(character)) return false;
  if (isTyping()) return true;
  if (Date.now() - entry.atMs > PAUSE_MS) return false;
  return entry.state === "wrong" || (questionAt(entry.index).type === "scale" && !begunBy(slotAt, character).length);
}

// Each of these three gives whether it has used the key.
function typeCharacter(written) {
  const character = written.normalize("NFKC").replace(/[−–]/, "-");
  const fits = (index) => index < slots().length && begunBy(index, character).length > 0;
  if (draft.isClosed) return false;
  if (continuesEntry(character)) enter(entry, character);
  else if (fits(slotAt)) enter({ index: slotAt }, character);
  else if (isTyping() && entry.isRecorded && fits(slotAt + 1)) enter({ index: slotAt + 1 }, character);
  else if (/[\d.,+-]/.test(character)) enter({ index: slotAt }, character);
  else return false;
  return true;
}

// Where 1 needs Enter, people press it after 10 too. That must not skip the output's other questions.
function confirmEntry() {
  if (!entry) return false;
  const { index, state, isRecorded } = entry;
  const mayNeedEnter = spellingsAt(index).some(([, key]) => begunBy(index, key).length > 1);
  const staysOnScreen = !isRecorded || (index + 1 < slots().length && (state === "open" || mayNeedEnter));
  endEntry();
  moveTo(index + isRecorded);
  return staysOnScreen;
}

function cancelEntry() {
  if (!entry || entry.state === "whole") return false;
  const { index, before, isRecorded } = entry;
  endEntry();
  if (isRecorded) answer(index, before);
  else moveTo(index);
  return true;
}
