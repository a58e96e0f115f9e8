// Builds elements, and brings the page into step with them. A string only ever becomes text, never markup.

const SVG_TAGS = ["svg", "path"];
const HANDLERS = ["onclick", "oninput", "onsubmit", "onkeydown"];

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
    if (attribute === "value" || HANDLERS.includes(attribute)) Reflect.set(element, attribute, value);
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
  wanted.forEach((next, index) => {
    const node = parent.childNodes[index];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName || Reflect.get(node, "id") !== Reflect.get(next, "id"))
      node.replaceWith(next);
    else if (node instanceof Element && next instanceof Element) updateElement(node, next);
    else if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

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
