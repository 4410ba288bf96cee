// Builds elements. Strings only ever become text nodes, so nobody's words can become markup.

import { set, state, watch } from "./state.js";

export const $ = (id) => document.getElementById(id);

/** `el("p.note", { title: "x" }, "text", child)`. False and null children are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

/** Makes `parent` show `items`, keeping the elements of those that are unchanged. */
export function reconcile(parent, items, build) {
  const old = new Map([...parent.children].map((node) => [node.signature, node]));
  const nodes = items.map((item) => {
    const signature = state.units + JSON.stringify(item);
    const node = old.get(signature) ?? Object.assign(build(item), { signature });
    old.delete(signature);
    return node;
  });
  old.forEach((node) => node.remove());
  nodes.forEach((node, at) => {
    if (parent.children[at] !== node) parent.insertBefore(node, parent.children[at] ?? null);
  });
}

/** Ties a group of buttons to the key whose values they name. */
export function choice(group, key, alsoSet = () => ({})) {
  for (const button of group.children) {
    button.onclick = () => set({ [key]: button.value, ...alsoSet(button.value) });
    watch([key], () => button.setAttribute("aria-pressed", state[key] === button.value));
  }
}

export function toggle(button, key) {
  button.onclick = () => set({ [key]: !state[key] });
  watch([key], () => button.setAttribute("aria-pressed", state[key]));
}

export const facts = (pairs) =>
  pairs.filter(Boolean).map(([name, value]) => el("div", el("dt", name), el("dd", value)));
