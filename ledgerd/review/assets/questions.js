// The screen on show, with its questions, and the ways to move among them.
let draft = null; // Of the rater who is at work.
let screenAt = 0;
let slotAt = 0;

const slots = () => screens[screenAt].slots;
const isDone = (screen) => screen.slots.every(({ key }) => draft.answer(key));
const screensLeft = () => screens.filter((screen) => !isDone(screen)).length;
const within = (list, index) => Math.max(0, Math.min(list.length - 1, index));

function slotElement({ id, name }, index) {
  const question = questions.get(name);
  const buttons = [...question.values, ...(question.allow_unresolved ? ["unresolved"] : [])].map((value) => {
    const key = keys[name][value];
    const button = element("button", "", value, key !== value && element("kbd", "", key));
    const onclick = () => {
      endEntry();
      answer(index, value, index + 1);
    };
    return Object.assign(button, { role: "radio", ariaLabel: value, value, tabIndex: -1, onclick });
  });
  const given = packet.disputes?.[id][name];
  return element(
    "div",
    "slot",
    element("p", "", question.ask),
    given && element("p", "hint", `The raters said: ${given.join(", ")}`),
    Object.assign(element("div", "answers", buttons), { role: "radiogroup", ariaLabel: question.ask }),
    Object.assign(element("div", "typed"), { role: "status" }),
  );
}

function show(number) {
  screenAt = within(screens, number);
  const { output } = screens[screenAt];
  const about = (id) => slots().flatMap((each, index) => (each.id === id ? [slotElement(each, index)] : []));
  const items = (output.items ?? []).filter((item) => asked[item.id]).map((item) => {
    const title = `${item.of.replace(/^\.?$/, "item")} · ${item.id.split(".")[1]}`;
    return element("div", "item", element("p", "hint", title), element("div", "text", item.text), about(item.id));
  });
  $("subject").replaceChildren(...outputElements(output));
  $("questions").replaceChildren(...about(output.id), ...items);
  $("subject").scrollTop = $("questions").scrollTop = 0;
  $("subject").focus({ preventScroll: true });
  store(`${draft.storage}screen`, screenAt);
  draft.look([...slots().map(({ key }) => key), ...Object.keys(statement)]);
  endEntry();
  moveTo(slots().findIndex(({ key }) => !draft.answer(key)));
}

function drawAnswers() {
  $("questions").querySelectorAll(".slot").forEach((drawn, index) => {
    drawn.classList.toggle("current", index === slotAt);
    drawn.querySelector(".typed").textContent = entryRemark(index);
    for (const button of drawn.querySelectorAll("button")) {
      Object.assign(button, { ariaChecked: button.value === draft.answer(slots()[index].key), disabled: draft.isClosed });
    }
  });
  const done = screens.map(isDone), count = done.filter(Boolean).length;
  done.forEach((isTicked, index) => {
    const title = `${index + 1} of ${screens.length}${isTicked ? " ✓" : ""}`;
    if ($("jump").options[index]?.text !== title) $("jump").options[index] = new Option(title);
  });
  if ($("jump").selectedIndex !== screenAt) $("jump").selectedIndex = screenAt;
  Object.assign($("progress"), { max: screens.length, value: count });
  $("count").textContent = `${count} of ${screens.length} done`;
  $("previous").disabled = screenAt === 0;
  $("next").classList.toggle("main", done[screenAt]);
  $("finish").classList.toggle("main", count === screens.length);
}

function moveTo(index) {
  slotAt = within(slots(), index);
  draw();
  $("questions").querySelector(".current").scrollIntoView({ block: "nearest" });
}

function answer(index, value, next = index) {
  if (draft.isClosed) return;
  $("subject").focus({ preventScroll: true });
  draft.set(slots()[index].key, value);
  moveTo(next);
}

function nextUnanswered() {
  const ahead = screens.map((_, step) => (screenAt + 1 + step) % screens.length);
  const found = ahead.find((index) => !isDone(screens[index]));
  if (found === undefined) finish();
  else show(found);
}
