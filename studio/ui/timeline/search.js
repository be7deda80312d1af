// Search within one transcript: where the text is, stepping from match to match, and marking it in the pane.

import { button, count, fill, h } from "./dom.js";

const MAX_MARKS = 500;

/**
 * What the pane is being drawn for, so that it can unfold a match.
 * `isHere` says that the selected step holds one, and `inRaw` lists the messages that hold it only as raw JSON.
 */
export const sought = { pattern: null, isHere: false, inRaw: new Set() };

export const holdsSought = (text) => Boolean(sought.pattern) && text.search(sought.pattern) >= 0;

/** As the studio matches: any white space between words, escaped or not, and none needed after `:` or `,`. */
function patternFor(text) {
  const words = text.split(/\s+/).filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return words.length ? new RegExp(words.join("(?:(?:\\s|\\\\[nrt])+|(?<=[:,]))"), "gi") : null;
}

export class Search {
  #matches = []; // of { index (of a row), message, raw, pane, section }, in order
  #elsewhere = [];
  #marked = new Set();
  #asking;
  #hasScrolled = false;

  constructor(viewer) {
    this.viewer = viewer;
    this.status = h("span.quiet", { role: "status" });
    this.note = h("p.elsewhere");
    this.box = h("input", {
      type: "search",
      placeholder: "Search  /",
      "aria-label": "Search this transcript",
      oninput: () => (this.#asking = this.#onInput()),
      onkeydown: (event) => this.#onKey(event),
    });
    // Parts of the pane arrive later, or are unfolded.
    new MutationObserver(() => this.#highlight()).observe(viewer.pane, { childList: true, subtree: true });
  }

  get text() {
    return this.box.value;
  }

  /** Blind mode neither counts nor marks what it hides. */
  get matches() {
    const { blind, index, row } = this.viewer;
    const isRead = (match) => !row?.call || ["saw", "request"].includes(match.pane);
    return this.#matches.filter((match) => !blind || match.index < index || (match.index === index && isRead(match)));
  }

  marks(index) {
    return this.#marked.has(index);
  }

  /** Asks where `text` is in the transcript at `base`. Give the answer to `take` once that transcript is open. */
  ask(base, text, load = (path) => this.viewer.api.get(`${base}/${path}`)) {
    const nothing = { matches: [], elsewhere: [] };
    if (!text.trim()) return nothing;
    return load(`search?q=${encodeURIComponent(text.toWellFormed())}`).catch(() => nothing);
  }

  take({ matches, elsewhere }) {
    const placed = matches.map((match) => ({ ...match, index: this.viewer.indexOf(match.step) }));
    this.#matches = placed.filter(({ index }) => index !== undefined).sort((a, b) => a.index - b.index);
    this.#elsewhere = elsewhere;
    this.draw();
  }

  draw() {
    const { matches, viewer } = this;
    this.#marked = new Set(matches.flatMap(({ index, message }) => viewer.byMessage.get(message) ?? index));
    const noun = matches.every(({ message }) => message !== undefined) ? "message" : "place";
    fill(this.status, this.text.trim() && count(matches.length, noun));
    const details = viewer.onDetails && button("Details", () => viewer.onDetails(), { class: "link" });
    const places = viewer.blind ? "" : this.#elsewhere.join("; ");
    fill(this.note, places && [`${matches.length ? "Also" : "Only"} in ${places}`, details]);
  }

  /** Sets the pane up to show `match`, and returns its row. */
  unfold({ index, pane, section }) {
    const { viewer } = this;
    if (viewer.rows[index].call) viewer.tab = pane ?? (viewer.blind ? "saw" : "did");
    if (section) viewer.unfolded.add(section);
    return index;
  }

  /** Before the pane is drawn. `text` is what to mark in it. */
  prepare(text) {
    const { row, rows } = this.viewer;
    const here = this.matches.filter(({ index }) => rows[index] === row || (row.call && rows[index].call === row.call));
    sought.pattern = patternFor(text);
    sought.isHere = text !== this.text || here.length > 0 || this.marks(this.viewer.index);
    sought.inRaw = new Set(this.matches.filter(({ raw }) => raw).map(({ message }) => message));
    this.#hasScrolled = false;
  }

  async #onInput() {
    const { text, viewer } = this;
    const { base, selections } = viewer;
    const answer = await this.ask(base, text, viewer.load);
    if (text !== this.text || base !== viewer.base) return;
    this.take(answer);
    viewer.list.draw();
    // A slow answer must not pull the reader back from where they have gone since.
    if (selections !== viewer.selections || viewer.blind || !this.#step(1, 0)) {
      viewer.selectIndex(viewer.index, { reveal: false });
    }
  }

  #step(direction, skip) {
    const matches = direction < 0 ? this.matches.reverse() : this.matches;
    const next = matches.find(({ index }) => direction * (index - this.viewer.index) >= skip) ?? matches[0];
    if (next) this.viewer.selectIndex(this.unfold(next));
    return next;
  }

  async #onKey(event) {
    if (event.key === "Escape") {
      event.preventDefault();
      this.viewer.list.node.focus();
    } else if (event.key === "Enter") {
      await this.#asking;
      this.#step(event.shiftKey ? -1 : 1, 1);
    }
  }

  #highlight() {
    const { pane } = this.viewer;
    const walker = document.createTreeWalker(pane, NodeFilter.SHOW_TEXT);
    const ranges = [];
    while (sought.pattern && ranges.length < MAX_MARKS && walker.nextNode()) {
      for (const match of walker.currentNode.data.matchAll(sought.pattern)) {
        const range = new Range();
        range.setStart(walker.currentNode, match.index);
        range.setEnd(walker.currentNode, match.index + match[0].length);
        if (ranges.push(range) >= MAX_MARKS) break;
      }
    }
    CSS.highlights?.set("found", new Highlight(...ranges));
    // The pane's own words, such as a message's number, may match too.
    const first = ranges.find((range) => range.startContainer.parentElement.closest("pre, .tree, .part-label"));
    if (this.#hasScrolled || !first) return;
    this.#hasScrolled = true;
    const [mark, frame] = [first.getBoundingClientRect(), pane.getBoundingClientRect()];
    if (mark.bottom > frame.bottom) pane.scrollTop += mark.top - frame.top - frame.height / 3;
  }
}
