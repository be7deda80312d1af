// JSON as a tree. It works on the text itself, because JSON.parse rounds big numbers and reorders keys.

import { count, fold, h } from "./dom.js";
import { holdsSought } from "./search.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s,:{}[\]"]+/g;
const OPEN_UP_TO = 60;

export function isJsonContainer(text) {
  if (!/^\s*[[{]/.test(text)) return false;
  try {
    return Object.keys(JSON.parse(text)).length > 0;
  } catch {
    return false;
  }
}

/** Nested `{bracket, entries: [[key, value]], size, holdsSought}`, with leaves as written. */
function parse(text) {
  const root = { bracket: "[", entries: [], size: 0 };
  const open = [root];
  let key = null;
  for (const token of text.match(TOKEN)) {
    const parent = open.at(-1);
    if (holdsSought(token) || (token.includes("\\") && holdsSought(JSON.parse(token)))) for (const node of open) node.holdsSought = true;
    if (token === "}" || token === "]") {
      open.at(-2).size += open.pop().size;
    } else if (parent.bracket === "{" && key === null) {
      key = JSON.parse(token);
    } else {
      const value = token === "{" || token === "[" ? { bracket: token, entries: [], size: 0 } : token;
      parent.entries.push([key ?? String(parent.entries.length), value]);
      parent.size += 1;
      key = null;
      if (value !== token) open.push(value);
    }
  }
  return root.entries[0][1];
}

function branch(node, first = true) {
  return node.entries.map(([key, value], position) => {
    const name = h("span.key", null, `${key}: `);
    if (typeof value === "string") {
      const quoted = value[0] === '"';
      return h(".leaf", null, name, h(quoted ? "span" : "span.literal", null, quoted ? `"${JSON.parse(value)}"` : value));
    }
    if (!value.entries.length) return h(".leaf", null, name, value.bracket === "{" ? "{}" : "[]");
    const size = h("span.quiet", null, count(value.entries.length, value.bracket === "{" ? "key" : "item"));
    const leads = first && position === 0 && value.size <= OPEN_UP_TO;
    const open = value.holdsSought || node.size <= OPEN_UP_TO || leads || (node.bracket === "{" && value.size <= 8);
    return fold([name, size], () => branch(value, leads), { open });
  });
}

export const jsonTree = (text) => h(".tree", null, branch(parse(text)));

/** A match that spans a key and its value is in no one leaf. */
export const treeHidesSought = (text) => holdsSought(text) && !parse(text).holdsSought;
