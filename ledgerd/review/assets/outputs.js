// Draws an output with its task.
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

// In the place of a patch there may be a note in brackets, or nothing.
const fileOf = ([path, patch]) => (patch.startsWith("(") ? { path, patch: "", note: patch.slice(1, -1) } : { path, patch });

function outputElements(output) {
  const files = Object.entries(output.changes ?? {}).map(fileOf).sort((one, other) => !one.patch - !other.patch);
  return [
    element("h2", "", "Task"),
    element("div", "task", textElements(output.task)),
    element("h2", "", "Output ", element("code", "", output.id)),
    ...(output.text.trim() ? textElements(output.text) : [element("p", "hint", "It gave no text.")]),
    ...(files.length ? [element("h2", "", "Changed files"), ...fileDiffs(withRenames(files))] : []),
  ];
}
