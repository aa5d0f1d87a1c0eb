// Draws patches in git's form. It needs dom.js and words.js.
const OPEN_LINES = 400; // Of one file.
const OPEN_FILES = 20;
const MODES = { 100644: "an ordinary file", 100755: "executable", 120000: "a link" };
const SIGNS = { "+": "added", "-": "removed", " ": "kept", "\\": "remark" };

function parsePatch(patch) {
  const header = [], lines = [];
  let old = 0, now = 0, inHunk = false;
  for (const line of patch.replace(/\n$/, "").split("\n")) {
    const range = line.match(/^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)/s), kind = SIGNS[line[0]];
    if (range) {
      [old, now, inHunk] = [Number(range[1]), Number(range[2]), true];
      if (Math.max(old, now) > 1) lines.push({ kind: "gap", text: range[3] });
    } else if (line.startsWith("diff --git ") || !inHunk) {
      inHunk = false;
      header.push(line);
    } else if (kind) {
      const numbers = [kind === "kept" || kind === "removed" ? old++ : NaN, kind === "kept" || kind === "added" ? now++ : NaN];
      lines.push({ kind, text: line.slice(1), numbers });
    } else {
      old = now = NaN; // Lines were left out here.
      lines.push({ kind: "gap", text: line });
    }
  }
  return { header: header.join("\n"), lines };
}

function factsOf(patch, { header, lines }) {
  const [made, gone, from, to] = ["new file mode", "deleted file mode", "old mode", "new mode"]
    .map((words) => header.match(new RegExp(`^${words} (\\d+)$`, "m"))?.[1]);
  const isBinary = /^Binary files /m.test(header);
  return [
    made && gone ? `was ${MODES[gone]}, now ${MODES[made]}` : (made && "added") || (gone && "deleted"),
    made && !gone && made !== "100644" && MODES[made],
    from && `was ${MODES[from]}, now ${MODES[to]}`,
    isBinary ? "binary" : (made || gone) && !lines.length && "empty",
    !gone && /^@@ \S+ \+0,0 @@/m.test(patch) && "emptied",
  ].filter(Boolean);
}

function lineElements(lines, isNumbered = true) {
  let passage = { removed: [], added: [] };
  for (const line of [...lines, { kind: "kept" }]) {
    if (line.kind in passage) passage[line.kind].push(line);
    else if (line.kind !== "remark") {
      if (passage.removed.length && passage.added.length) markWords(passage.removed, passage.added);
      passage = { removed: [], added: [] };
    }
  }
  return element("div", isNumbered ? "lines numbered" : "lines", lines.map(({ kind, text, numbers = [], pieces = [[text, false]] }) => {
    const words = pieces.map(([piece, isChanged]) => (isChanged ? element(kind === "added" ? "ins" : "del", "", visible(piece)) : visible(piece)));
    const row = element("div", kind, element("span", "", words));
    [row.dataset.old, row.dataset.new] = [numbers[0] || "", numbers[1] || ""];
    return row;
  }));
}

const sizeOf = ({ added, removed }) => [added && element("span", "plus", ` +${added}`), removed && element("span", "minus", ` −${removed}`)];

// A file that was deleted and one that was added with the very same lines are one.
function withRenames(files) {
  const whole = (file, header, sign) => {
    const [start, body] = [file.patch.split("\n", 2)[1] ?? "", file.patch.match(/\n@@ .*\n([^]*)/)?.[1]];
    const lines = start.startsWith(header) && body?.slice(0, -1).split("\n");
    return lines && lines.every((line) => `${sign}\\`.includes(line[0])) && [start.slice(-6), ...lines.map((line) => line.slice(1))].join("\n");
  };
  const gone = new Map(files.map((file) => [whole(file, "deleted file", "-"), file]).filter(([text]) => text)), moved = new Set();
  return files.map((file) => {
    const text = whole(file, "new file", "+"), old = gone.get(text);
    if (!old) return file;
    gone.delete(text);
    moved.add(old);
    return { path: file.path, patch: "", note: `renamed from ${visible(old.path)}`, added: 0, removed: 0 };
  }).filter((file) => !moved.has(file));
}

// Each file has a `path` and a `patch`. It may have a `note`, and the true counts of lines if its patch is shortened.
function fileDiffs(files) {
  return files.map((file, index) => {
    const parsed = parsePatch(file.patch), { lines } = parsed;
    const size = Object.fromEntries(["added", "removed"].map((kind) => [kind, file[kind] ?? lines.filter((each) => each.kind === kind).length]));
    const facts = [...(file.patch ? factsOf(file.patch, parsed) : [file.change]), file.note].filter(Boolean).join(", ");
    const title = [element("code", "", visible(file.path)), " ", element("small", "", facts), ...sizeOf(size)];
    if (!lines.length) return element("div", "diff", element("p", "", title));
    return folding("diff", title, () => lineElements(lines), index < OPEN_FILES && lines.length <= OPEN_LINES);
  });
}
