// Makes a part of the page equal to a fresh copy by changing only what differs, so that focus,
// selection, scroll positions, opened details and typed text stay where they are.

// keyed names each child by its data-key, or else by its place among those of its tag and first class.
function keyed(parent) {
  const children = new Map();
  const seen = new Map();
  for (const node of parent.childNodes) {
    const kind = `${node.nodeName} ${node.dataset?.key ?? (node.id || node.classList?.[0])}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    children.set(`${kind} ${seen.get(kind)}`, node);
  }
  return children;
}

function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && name !== "tabindex" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("input, select, [data-keep]") || old.isEqualNode(fresh)) return;
  copyAttributes(old, fresh);
  const have = keyed(old);
  const want = keyed(fresh);
  for (const [key, node] of have) {
    if (!want.has(key)) node.remove();
  }
  let next = old.firstChild;
  for (const [key, node] of want) {
    const kept = have.get(key);
    if (kept) patch(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

export function morph(old, fresh) {
  const focused = document.activeElement;
  const ancestors = [];
  for (let parent = focused.parentElement; parent; parent = parent.parentElement) ancestors.push(parent);
  patch(old, fresh);
  // An element that changed places has lost the focus.
  if (focused === document.activeElement) return;
  // One that is gone passes it to its nearest ancestor that is left, so that Tab goes on from there and not from the top.
  const heir = [focused, ...ancestors].find((element) => element.isConnected);
  if (heir !== focused && !heir.hasAttribute("tabindex")) {
    heir.tabIndex = -1;
    heir.addEventListener("blur", () => heir.removeAttribute("tabindex"), { once: true });
  }
  heir.focus({ preventScroll: true });
}
