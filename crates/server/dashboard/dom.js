// Builds elements, and brings the page into step with them. A string only ever becomes text, never markup.

const SVG_TAGS = ["svg", "path"];
const HANDLERS = ["onclick", "oninput", "onsubmit", "onkeydown", "ontoggle"];
/** Their attributes give only what they start as. */
const PROPERTIES = ["value", "checked"];

/**
 * @param {string} tag such as `td.number`
 * @param {Record<string, unknown> | Child} [first] attributes, or the first child
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(tag, first, ...children) {
  const [name, ...classes] = tag.split(".");
  const namespace = SVG_TAGS.includes(name) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const element = /** @type {HTMLElement} */ (document.createElementNS(namespace, name));
  const hasAttributes = first?.constructor === Object;
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodes([!hasAttributes && /** @type {Child} */ (first), children]));
  for (const [attribute, value] of Object.entries(hasAttributes ? first : {})) {
    if (PROPERTIES.includes(attribute) || HANDLERS.includes(attribute)) Reflect.set(element, attribute, value);
    else if (value !== false && value != null) set(element, attribute, value === true ? "" : String(value));
  }
  return element;
}

/**
 * Changes only what differs, so that focus, selection and scrolling outlast each refresh.
 * @param {Element} parent
 * @param {Child} children
 */
export function update(parent, children) {
  const wanted = nodes(children);
  if (wanted.length > 0 && wanted.every(keyOf)) arrange(parent, wanted);
  wanted.forEach((next, index) => {
    const node = parent.childNodes[index];
    if (node === next) return;
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName || Reflect.get(node, "id") !== Reflect.get(next, "id"))
      node.replaceWith(next);
    else if (node instanceof Element && next instanceof Element) updateElement(node, next);
    else if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * In a list whose items have a `data-key`, each keeps its element while others come and go. Otherwise a row that is
 * open or selected would turn into its neighbour.
 * @type {(parent: Element, wanted: Node[]) => void}
 */
function arrange(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  for (const node of [...parent.childNodes].filter((node) => !keys.has(keyOf(node)))) node.remove();
  const present = new Map([...parent.childNodes].map((node) => [keyOf(node), node]));
  wanted.forEach((next, index) => {
    const node = present.get(keyOf(next)) ?? next;
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** @type {(node: Node) => string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @type {(element: Element, next: Element) => void} */
function updateElement(element, next) {
  for (const name of element.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") element.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (element.getAttribute(name) !== value) set(element, name, value);
  }
  const value = Reflect.get(next, "value");
  for (const name of HANDLERS) Reflect.set(element, name, Reflect.get(next, name));
  update(element, [...next.childNodes]);
  if (element instanceof HTMLInputElement) element.checked = Reflect.get(next, "checked");
  if (element.matches("input, textarea, select") && Reflect.get(element, "value") !== value)
    Reflect.set(element, "value", value);
}

/** @type {(element: Element, name: string, value: string) => void} */
function set(element, name, value) {
  // The page's content security policy allows styles only through this property.
  if (name === "style") Reflect.get(element, "style").cssText = value;
  else element.setAttribute(name, value);
}

/**
 * What is left out keeps its place, so that its neighbours are not rebuilt when it appears.
 * @type {(child: Child) => Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return [child instanceof Node ? child : new Text(child === false || child == null ? "" : String(child))];
}
