// Renders rows of buttons from items. DOM elements are reused, so that the focus and the scan highlight persist.
//
// An item is an object with these properties:
//
//   label           the visible text
//   ariaLabel       the text for a screen reader, if it differs from `label`
//   onActivate      the handler; a dwell passes it the pointer's offset. An item without one is static text.
//   disabled        the value of aria-disabled
//   pressed         the value of aria-pressed
//   repeatable      it is often activated repeatedly, so the highlight stays on it and a double tap is not debounced
//   keepsHighlight  the scan highlight stays on it after activation
//   directOnly      scanning and dwell cannot activate it, so that they cannot turn themselves off
//   skipScan        scanning skips it
//   className       its CSS classes
//   shade           the intensity of its background, from 0 to 1

const DOUBLE_TAP_MS = 400;
const MIN_FONT_SCALE = 0.3;

const itemsByElement = new WeakMap();
const resizeObserver = new ResizeObserver((entries) => entries.forEach(({ target }) => fitLabel(target)));

// Return the item that `element` last rendered, or undefined for any other element, such as a row.
export const getItem = (element) => itemsByElement.get(element);

// Render `rows`, an array of arrays of items, as the children of `container`.
export function renderRows(container, rows) {
  truncateChildren(container, rows.length);
  rows.forEach((items, index) => renderRow(ensureChild(container, index, "div"), items));
}

export function renderRow(rowElement, items) {
  rowElement.classList.add("row");
  rowElement.setAttribute("role", "group");
  truncateChildren(rowElement, items.length);
  items.forEach((item, index) => renderItem(ensureChild(rowElement, index, item.onActivate ? "button" : "span"), item));
}

export function renderItem(element, item) {
  if (!itemsByElement.has(element)) resizeObserver.observe(element);
  itemsByElement.set(element, item);
  const highlightClass = element.classList.contains("highlighted") ? "highlighted" : "";
  element.className = `${item.className ?? ""} ${highlightClass}`.trim();
  element.style.setProperty("--shade", item.shade ?? 0);
  const ariaAttributes = { label: item.ariaLabel, disabled: item.disabled, pressed: item.pressed };
  for (const [name, value] of Object.entries(ariaAttributes)) {
    if (value === undefined) element.removeAttribute(`aria-${name}`);
    else element.setAttribute(`aria-${name}`, value);
  }
  if (element.textContent === item.label) return;
  element.textContent = item.label;
  fitLabel(element);
}

// Call the handler of `button` with `offset`, unless the button is disabled.
export function activateButton(button, offset) {
  const item = getItem(button);
  if (!item.disabled) item.onActivate(offset);
}

// Return the child of `parent` at `index`, creating or replacing it unless it already has the tag `tagName`.
function ensureChild(parent, index, tagName) {
  const existing = parent.children[index];
  if (existing?.localName === tagName) return existing;
  const element = document.createElement(tagName);
  if (existing) existing.replaceWith(element);
  else parent.append(element);
  return element;
}

function truncateChildren(parent, childCount) {
  while (parent.children.length > childCount) parent.lastChild.remove();
}

// Reduce the font size of `element` until its label fits, so that no word is split and no button moves.
function fitLabel(element) {
  for (let scale = 1; scale > MIN_FONT_SCALE; scale *= 0.9) {
    element.style.setProperty("--font-scale", scale);
    if (element.scrollWidth <= element.clientWidth && element.scrollHeight <= element.clientHeight) return;
  }
}

// A click activates the item that was shown at pointerdown, even if the button has been rendered again since.
// A second click in the same area within DOUBLE_TAP_MS, as from a tremor, is ignored.
const itemsAtPointerDown = new WeakMap();
let lastClick = { timeMs: -Infinity };

function isDoubleTap(x, y) {
  const { timeMs, bounds } = lastClick;
  const isRecent = performance.now() - timeMs < DOUBLE_TAP_MS;
  return isRecent && x >= bounds.left && x <= bounds.right && y >= bounds.top && y <= bounds.bottom;
}

document.addEventListener("pointerdown", ({ target }) => itemsAtPointerDown.set(target, getItem(target)));
document.addEventListener("click", ({ target, detail: clickCount, clientX, clientY }) => {
  if (!getItem(target)?.onActivate) return;
  if (!clickCount) return activateButton(target); // from a keyboard or assistive technology
  const item = itemsAtPointerDown.get(target) ?? getItem(target);
  if (item.disabled || isDoubleTap(clientX, clientY)) return;
  if (!item.repeatable && !target.closest("#keyboard")) {
    const bounds = (target.closest("#suggestions") ?? target).getBoundingClientRect();
    lastClick = { timeMs: performance.now(), bounds };
  }
  item.onActivate();
});
