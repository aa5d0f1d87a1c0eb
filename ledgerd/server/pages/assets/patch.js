// Makes `node` read like `fresh` by changing only what differs, so that a selection, the focus and typed text stay.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return patchText(node, fresh.data);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patchChildren(node, fresh);
}

function patchText(node, text) {
  const old = node.data;
  const most = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === text[start]) start++;
  while (start + end < most && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchChildren(parent, fresh) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;
  const spare = new Map([...parent.childNodes].map((node) => [keyOf(node), []]));
  for (const node of parent.childNodes) spare.get(keyOf(node)).push(node);
  const wanted = [...fresh.childNodes].map((model) => {
    const node = spare.get(keyOf(model))?.shift();
    if (node) patch(node, model);
    return node ?? model;
  });
  // In a busy log, a row would leave the page before anyone could copy it.
  const isKept = (node) => "keepsSelected" in parent.dataset && !getSelection().isCollapsed && getSelection().containsNode(node, true);
  for (const node of [...spare.values()].flat()) if (!isKept(node)) node.remove();

  // Moving a node would take the selection and the focus from it, so the others move round it.
  let place = parent.firstChild;
  for (const node of wanted) {
    const isAhead = place && node.parentNode === parent && place.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node === place || (isAhead && isInUse(node))) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function isInUse(node) {
  return getSelection().containsNode(node, true) || node.contains(document.activeElement) || node.matches?.(":hover");
}
