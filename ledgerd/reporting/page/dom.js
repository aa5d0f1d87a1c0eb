// Text reaches a page only as text nodes, never as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// Control codes and the marks that reorder text would hide, or move, what stands beside them.
function visible(text) {
  const active = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]/g;
  return text.replace(active, (code) => (code === "\r" ? "\\r" : `\\u${code.charCodeAt().toString(16).padStart(4, "0")}`));
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// What is folded is built when it is first opened.
function folding(className, summary, build, open) {
  const made = element("details", className, element("summary", "", summary));
  const fill = () => made.open && made.children.length === 1 && made.append(element("div", "", build()));
  made.addEventListener("toggle", fill);
  made.open = Boolean(open);
  fill();
  return made;
}
