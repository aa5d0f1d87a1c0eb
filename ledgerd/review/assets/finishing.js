// Says what is saved and what is not, and how to hand the labels in.
const CODE = packet.digest.slice(0, 12);

function savingStatus() {
  if (draft.isClosed) return "Closed";
  if (draft.pending.size) return draft.problem ? "Not saved" : "Saving…";
  if (draft.conflicts.length) return "Answers differ";
  if (draft.problem) return visit ? "No connection" : "Not saved";
  return visit ? "Saved" : "Saved in this browser";
}

function troubleText() {
  const { problem, pending, conflicts } = draft;
  if (draft.isClosed) return `${problem.message} This page takes no more answers.`;
  if (!problem) return conflicts.length ? `You have two answers to ${counted(conflicts.length, "question")}.` : "";
  if (!visit) return `${problem.message} Download your labels before you leave, and load them under Finish when you come back.`;
  const advice = pending.size
    ? `It lacks ${counted(pending.size, "answer")} from this page, which keeps trying. Before you close it, download your labels. On a new link, load that file under Finish.`
    : "It has all your answers so far, and a new link will find them.";
  return `${problem.message} ${advice} New links come from: trialctl review open ${CODE}${adjudication ? " --adjudicate" : ""} --rater NAME`;
}

function drawStatus() {
  const trouble = troubleText(), isUndecided = draft.conflicts.length > 0 && !draft.isClosed;
  setText($("saved"), savingStatus());
  setText($("trouble-text"), trouble);
  $("saved").classList.toggle("trouble", Boolean(trouble));
  $("trouble").hidden = !trouble;
  $("rescue").hidden = !draft.problem;
  $("decide").hidden = !isUndecided;
}

// Drawing again would end a selection, and have a screen reader repeat itself.
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Sentences, each with its command if it has one.
function handingIn() {
  const isStated = Object.keys(statement).every((key) => draft.answer(key)), file = fileNameOf(draft);
  if (draft.isClosed || draft.conflicts.length) return [[troubleText()]];
  const trouble = draft.problem ? [[troubleText()]] : [];
  if (screensLeft()) return trouble.length ? trouble : [["You can save a file now and load it later."]];
  if (!isStated) return [...trouble, ["Answer both, please."]];
  if (!visit) {
    const command = `trialctl review ${adjudication ? "adjudicate" : "submit"} ${CODE} ${file} --relayed`;
    return [["Save the file, and send it to the organizer, who runs:", command], ["If you run it yourself, leave out --relayed."]];
  }
  if (!draft.pending.size) return [["They are saved on the daemon."], ...visit.handing_in];
  if (!draft.problem) return [["Saving…"]];
  return [...trouble, ["The file can also be handed in as it is."], ...visit.handing_in.map(([text, command]) => [text, command && `${command} ${file}`])];
}

function drawClosing() {
  const left = screensLeft(), isStated = Object.keys(statement).every((key) => draft.answer(key));
  const handing = element("div", "", handingIn().flatMap(([text, command]) => [element("p", "", text), command && element("pre", "command", command)]));
  setText($("closing-title"), left ? `${left} of ${screens.length} still to label` : "All labelled. Thank you.");
  if ($("handing").textContent !== handing.textContent) $("handing").replaceChildren(handing);
  $("download").disabled = !left && !isStated && !draft.problem;
  $("load").disabled = draft.isClosed;
  for (const input of $("closing").querySelectorAll("[type=radio]")) {
    Object.assign(input, { checked: input.value === draft.answer(input.name), disabled: draft.isClosed });
  }
}

function finish() {
  endEntry();
  $("loaded").textContent = "";
  if (!$("closing").open) $("closing").showModal();
  draft.sync();
  draw();
}
