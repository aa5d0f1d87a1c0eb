// The labels file. Its name needs no quoting in a shell.
const fileNameOf = ({ rater }) => `${adjudication ? "decisions" : "labels"}-${rater.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-")}.json`;

function download(draft) {
  const answered = (id) => slotsOf(id).map(({ name, key }) => [name, draft.answer(key)]).filter(([, value]) => value);
  const labels = Object.keys(asked).filter((id) => answered(id).length).map((id) => ({ id, ...Object.fromEntries(answered(id)) }));
  const file = { packet: packet.digest, adjudication, rater: draft.rater, kind: draft.answer("kind"), blind: JSON.parse(draft.answer("blind")), labels };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
  Object.assign(element("a", ""), { href, download: fileNameOf(draft) }).click();
  draft.isDownloaded = true;
}

// Gives what came of it, in words.
function load(draft, text) {
  const file = attempt(() => JSON.parse(text));
  if (!Array.isArray(file?.labels)) return "That is not a labels file. Nothing was loaded.";
  if (file.packet !== packet.digest || Boolean(file.adjudication) !== adjudication) return "That file is for other outputs. Nothing was loaded.";
  if (raterKey(String(file.rater)) !== raterKey(draft.rater)) {
    return `That file holds the labels of ${file.rater ?? "nobody by name"}, not of ${draft.rater}. Nothing was loaded.`;
  }
  const cells = file.labels.flatMap((row) => Object.entries(row ?? {}).filter(([name]) => name !== "id").map(([name, value]) => [`${row.id} ${name}`, value]));
  const given = [...cells, ["kind", file.kind], ["blind", file.blind]].filter(([, value]) => (value ?? "") !== "");
  const allowed = allowedAmong(given), added = draft.merge(allowed, "the file"), unfit = given.length - allowed.length;
  draft.save();
  return `Added ${counted(added, "answer")} from the file.${unfit ? ` Left out ${counted(unfit, "answer")} that the questions do not allow.` : ""}`;
}
