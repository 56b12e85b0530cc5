// Changes a page into another in place. What stays the same is not touched, so selection, scroll and focus stay too.

/** An element with an id matches only that id. Others match the next of their kind. */
const keyOf = (node: Node): string => (node instanceof Element && node.id ? `#${node.id}` : node.nodeName);

/** Replaces only the part that differs. */
function morphText(text: Text, wanted: string): void {
  const { data } = text;
  if (data === wanted) return;
  const most = Math.min(data.length, wanted.length);
  let [head, tail] = [0, 0];
  while (head < most && data[head] === wanted[head]) head++;
  while (head + tail < most && data.at(-1 - tail) === wanted.at(-1 - tail)) tail++;
  text.replaceData(head, data.length - head - tail, wanted.slice(head, wanted.length - tail));
}

function morphElement(element: Element, wanted: Element): void {
  if (element.isEqualNode(wanted)) return;
  for (const name of element.getAttributeNames()) if (!wanted.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  morphChildren(element, wanted);
}

/** Moving a node loses its selection and focus, so the one that has either stays, and the others move around it. */
function arrange(parent: ParentNode, children: readonly ChildNode[]): void {
  const held = [getSelection()?.anchorNode ?? null, document.activeElement];
  const fixed = children.findIndex((child) => held.some((node) => child.contains(node)));
  for (let i = fixed - 1; i >= 0; i--)
    if (children[i].nextSibling !== children[i + 1]) children[i + 1].before(children[i]);
  let previous: ChildNode | undefined = children[fixed];
  for (const child of children.slice(fixed + 1)) {
    const place: ChildNode | null = previous ? previous.nextSibling : parent.firstChild;
    if (place !== child) parent.insertBefore(child, place);
    previous = child;
  }
}

/** Takes the nodes that `parent` lacks out of `wanted`. */
export function morphChildren(parent: ParentNode, wanted: ParentNode): void {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const children = [...wanted.childNodes].map((model) => {
    const child = unused.get(keyOf(model))?.shift();
    if (child instanceof Text && model instanceof Text) morphText(child, model.data);
    if (child instanceof Element && model instanceof Element) morphElement(child, model);
    return child ?? model;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  arrange(parent, children);
}
