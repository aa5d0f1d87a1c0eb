// Each case's text, which is read only when it is opened or searched.
const caseBlocks = document.querySelectorAll(".case");
const searchable = new Map();

async function caseAt(index) {
  const { content: packed, textContent } = caseBlocks[index];
  if (!packed) return JSON.parse(textContent);
  const characters = atob(packed.textContent), bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const folded = (text) => text.normalize("NFC").toLowerCase();
const OWN_WORDS = new Set(["role", "status", "kind", "change", "repository", "outcome"]);

function textsIn(value) {
  if (typeof value === "string") return [value];
  return Object.entries(value ?? {}).flatMap(([key, each]) => (OWN_WORDS.has(key) ? [] : textsIn(each)));
}

const holdsText = (value, wanted) => Boolean(wanted) && textsIn(value).some((each) => folded(each).includes(wanted));
const searchedIn = (unit) => [unit.text, unit.labels, unit.facts];

async function caseHolds(index, wanted) {
  if (!searchable.has(index)) {
    searchable.set(index, caseAt(index).then(({ text, pairs }) => folded(textsIn([text, pairs.flat().map(searchedIn)]).join("\n"))));
  }
  return (await searchable.get(index)).includes(wanted);
}

// The attempt that best shows why one would open the case.
function tellingUnit(pairs, { wanted, filter, arm }) {
  const units = pairs.flatMap(([control, ...others]) => [...others, control].map((unit) => {
    const gap = unit.value === null || control.value === null ? 0 : unit.value - control.value;
    const worth = [holdsText(searchedIn(unit), wanted), unit.arm === arm, unit.mark.kind === filter, { worse: -gap, better: gap }[filter] ?? Math.abs(gap), Boolean(unit.text)];
    return { unit, worth };
  }));
  return units.sort((one, other) => other.worth.map((each, at) => each - one.worth[at]).find(Boolean) ?? 0)[0].unit;
}

const nameOf = (unit) => `${unit.arm}/${unit.repetition}`;

function attemptPicker(pairs, chosen, isCompared) {
  const button = (label, isPressed, data) => {
    const made = element("button", "", label);
    made.setAttribute("aria-pressed", isPressed);
    Object.assign(made.dataset, data);
    return made;
  };
  const arms = pairs[0].map(({ arm }, at) => element("div", "", element("strong", "", arm), pairs.map((pair) => {
    const unit = pair[at], mark = element("span", `mark ${unit.mark.kind}`, unit.mark.sign);
    mark.style.setProperty("--share", unit.mark.share);
    const made = button([mark, ` ${unit.repetition}`], isCompared ? unit.repetition === chosen.repetition : unit === chosen, { unit: nameOf(unit) });
    made.setAttribute("aria-label", `${arm}, repetition ${unit.repetition}: ${unit.mark.meaning}`);
    return made;
  })));
  return element("nav", "picker", arms, button("Compare the arms", isCompared, { unit: nameOf(chosen), compare: isCompared ? "" : "yes" }));
}

// An agent's attempts are long, so they are shown one at a time. Others stand side by side.
function caseBody({ text, pairs }, view, raters) {
  const holds = (part) => holdsText(part, view.wanted);
  const card = (unit) => unitCard(unit, { prompt: text?.prompts[unit.arm], raters, holds });
  const task = [
    titled("Prompt", text && !Object.keys(text.prompts).length && text.prompt), titled("Expected", text?.expected), titled("Expected, as amended", text?.amended_expected),
  ].flat();
  if (!pairs.flat().some((unit) => unit.text?.diff)) {
    return [element("div", "task", task), ...pairs.flatMap((pair) => [element("h3", "", `Repetition ${pair[0].repetition}`), element("div", "pair", pair.map(card))])];
  }
  const chosen = pairs.flat().find((unit) => nameOf(unit) === view.unit) ?? tellingUnit(pairs, view);
  const shown = view.compare ? pairs.find((pair) => pair.includes(chosen)) : [chosen];
  return [element("div", "task", task), attemptPicker(pairs, chosen, Boolean(view.compare)), element("div", "pair", shown.map(card))];
}
