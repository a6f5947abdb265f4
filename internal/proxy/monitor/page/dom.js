// Changes the page without disturbing its reader. Names and messages come from
// callers and providers, so they reach the page only through textContent.

const pointerRest = 5000; // ms after which a pointer that lies still is taken to be parked
let pointerMovedAt = -Infinity;
for (const type of ["pointermove", "pointerdown", "keydown"]) {
  addEventListener(type, () => (pointerMovedAt = performance.now()), { passive: true });
}

// isReading reports whether someone has scrolled, points at something or has selected text.
export function isReading() {
  return scrollY > 0 || performance.now() - pointerMovedAt < pointerRest || !getSelection().isCollapsed;
}

// write leaves unchanged text alone, so that it can be selected.
export function write(parent, selector, text) {
  const element = selector ? parent.querySelector(selector) : parent;
  if (element.textContent !== text) element.textContent = text;
}

const copyOf = (template) => document.getElementById(template).content.firstElementChild.cloneNode(true);

// fill gives parent one copy of a template for each item, and draws the items in their order.
export function fill(parent, template, items, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(copyOf(template));
  items.forEach((item, i) => draw(parent.children[i], item));
}

// Only trouble moves a thing up. Calls begin and cease to wait all the time.
const ranks = { error: 0, warning: 1, waiting: 2, ok: 2, idle: 3 };

// arrange draws named items, each always in the same element: those in trouble first, and idle ones inside
// the fold. Unless mayMove is set, no element changes its place, and new ones go last. What is gone goes at once.
export function arrange({ list, fold, template, noun, items, mayMove, draw }) {
  const folded = fold.querySelector(":scope > div");
  const elements = new Map([...list.children, ...folded.children].map((element) => [element.dataset.name, element]));
  const names = new Set(items.map((item) => item.name));
  for (const [name, element] of elements) {
    if (names.has(name)) continue;
    element.remove();
    elements.delete(name);
  }
  for (const item of items) {
    if (!elements.has(item.name)) {
      const element = copyOf(template);
      element.dataset.name = item.name;
      elements.set(item.name, element);
      (item.level === "idle" ? folded : list).append(element);
    }
    const element = elements.get(item.name);
    element.dataset.level = item.level;
    draw(element, item);
  }

  if (mayMove) {
    const sorted = [...elements.values()].sort((a, b) => ranks[a.dataset.level] - ranks[b.dataset.level]);
    putInOrder(list, sorted.filter((element) => element.dataset.level !== "idle"));
    putInOrder(folded, sorted.filter((element) => element.dataset.level === "idle"));
  }
  const total = folded.children.length;
  const woken = [...folded.children].filter((element) => element.dataset.level !== "idle").length;
  fold.hidden = total === 0;
  const nouns = total === 1 ? noun : `${noun}s`;
  write(fold, ":scope > summary", woken ? `${total} more ${nouns}, ${woken} in use again` : `${total} idle ${nouns}`);
}

function putInOrder(parent, elements) {
  elements.forEach((element, i) => {
    if (parent.children[i] !== element) parent.insertBefore(element, parent.children[i] ?? null);
  });
}
