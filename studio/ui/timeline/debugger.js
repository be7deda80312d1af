// The Debugger page's component: a header above the viewer. Stepping, and moving to a neighbour, need no rerun.

import { button, fill, h, number, redraw, tabs } from "./dom.js";
import { Viewer } from "./viewer.js";

const VIEWS = [["timeline", "Timeline"], ["costs", "Costs"], ["compare", "Compare"], ["details", "Details"], ["edit", "Edit & replay"]];
const address = (id) => `/api/transcripts/${encodeURIComponent(id)}`;
const mounted = new WeakMap();

class Debugger {
  outbox = [];
  sent = 0;

  constructor(root) {
    this.head = h(".head");
    this.viewer = new Viewer({
      onSelect: () => this.#writeAddress(),
      onBlind: () => (this.#drawHead(), this.#writeAddress()),
      onEdit: () => this.#show("edit"),
      onFinding: (action, finding) => this.#onFinding(action, finding),
    });
    Object.assign(this.viewer.keys, {
      e: ["Edit and replay this decision", () => this.viewer.blind || this.#show("edit")],
      "]": ["Next transcript", () => this.#neighbour(1)],
      "[": ["Previous transcript", () => this.#neighbour(-1)],
    });
    this.node = h(".debugger", null, this.head, this.viewer.node);
    root.append(this.node);
  }

  /** Called on every rerun. Python's position is obeyed only when it is news, not an echo of ours. */
  update(data, setStateValue) {
    const before = this.data;
    Object.assign(this, { data, setStateValue });
    this.outbox = this.outbox.filter((event) => event.number > data.handled);
    this.sent = Math.max(this.sent, data.handled);
    const rewritten = before?.revision[0] === data.revision[0] && before.revision[1] !== data.revision[1];
    const changed = before && (rewritten || before.version !== data.version);
    if (changed) this.viewer.api.forget();
    if (before?.visit !== data.visit) {
      Object.assign(this, { id: data.t, view: data.view, tool: data.tool, sought: data.find });
      if (!before && data.blind) this.viewer.blind = true;
      this.#arrive(data.step);
    } else if (changed) {
      this.#open();
    } else {
      this.#drawHead();
      this.#writeAddress();
    }
  }

  /** From a list of search results, each transcript opens on its match. */
  async #arrive(step) {
    const opened = await this.#open(step);
    if (opened && this.sought && !step) this.viewer.find(this.sought);
    return opened;
  }

  async #open(step) {
    this.node.dataset.view = this.view;
    try {
      if (!(await this.viewer.open(address(this.id), step, () => this.#drawHead()))) return;
      const next = this.data.neighbours[this.data.neighbours.indexOf(this.id) + 1];
      if (next) this.viewer.prefetch(address(next));
      return true;
    } catch (error) {
      fill(this.head, h("p.problem", { role: "alert" }, error.message));
    }
  }

  #neighbour(direction) {
    const { neighbours } = this.data;
    const id = neighbours[neighbours.indexOf(this.id) + direction];
    if (!id) return;
    Object.assign(this, { id, tool: null, view: this.view === "edit" ? "timeline" : this.view });
    this.#arrive().then(() => id === this.id && this.#send({}));
  }

  #show(view, tool = null, step = null) {
    Object.assign(this, { view, tool });
    if (step) this.viewer.select(step);
    this.node.dataset.view = view;
    this.#drawHead();
    this.#send({});
  }

  #onFinding(action, finding) {
    // The next transcript may be on its way while this one is still on screen.
    const { key, rule, tool } = finding;
    if (action !== "edit") return this.#send({ action, finding: { key, rule, tool, transcript: this.viewer.outline.id } });
    const onIt = finding.decisions.includes(Number(this.viewer.row.call?.slice(1)));
    this.#show("edit", tool, !onIt && finding.decisions.length ? `d${finding.decisions[0]}` : null);
  }

  /** Python writes the address from this too. Any difference would add a step to the browser's history. */
  #place() {
    return { t: this.id, step: this.viewer.row?.step, view: this.view === "timeline" ? null : this.view, tool: this.tool };
  }

  /** Streamlit drops quick events, so each is sent again until Python says that it has handled it. */
  #send(event) {
    this.outbox.push({ ...event, ...this.#place(), blind: this.viewer.blind, number: ++this.sent });
    this.setStateValue("outbox", [...this.outbox]);
  }

  #writeAddress() {
    if (!location.pathname.endsWith("/debugger") || this.viewer.outline?.id !== this.id) return;
    const url = new URL(location);
    const params = { ...this.#place(), blind: this.viewer.blind && 1 };
    for (const [name, value] of Object.entries(params)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
    try {
      history.replaceState(history.state, "", url);
    } catch {
      // Safari limits how often the address may change, and a held key passes that. A later step catches up.
    }
  }

  #drawHead() {
    const { outline, blind, findings } = this.viewer;
    if (!outline) return;
    const { neighbours, first, total } = this.data;
    const at = neighbours.indexOf(outline.id);
    const arrow = (symbol, direction, label) =>
      button(symbol, () => this.#neighbour(direction), { "aria-label": label, title: label, "data-focus": label, disabled: !neighbours[at + direction] && "" });
    const outcome = outline.outcome && h(`span.chip.${outline.outcome}`, null, `${outline.symbols[outline.outcome]} ${outline.outcome}`);
    const facts = [...outline.facts, `${number(findings.length)} finding${findings.length === 1 ? "" : "s"}`].join(" · ");
    redraw(
      this.head,
      h(
        ".bar",
        null,
        h("h1.grow", { title: outline.title }, outline.title),
        at >= 0 && h("span.quiet", null, `${number(first + at + 1)} of ${number(total)}`),
        arrow("‹", -1, "Previous transcript"),
        arrow("›", 1, "Next transcript"),
      ),
      h(
        ".bar",
        null,
        outline.isReplay && h("span.chip.supplied", null, "replay"),
        !blind && outcome,
        h("span.quiet.grow", null, blind ? "Blind: the answer, what follows, the outcome and the findings are hidden." : facts),
        !blind && tabs(VIEWS, this.view, (view) => this.#show(view)),
        this.view === "timeline" && button("Blind", () => this.viewer.setBlind(!blind), { "aria-pressed": String(blind), "data-focus": "blind", title: "b" }),
      ),
    );
  }
}

export default function mount({ data, parentElement, setStateValue }) {
  if (!data) return;
  if (!mounted.has(parentElement)) mounted.set(parentElement, new Debugger(parentElement));
  mounted.get(parentElement).update(data, setStateValue);
}
