// The Debugger page's component: a header above the viewer. Stepping, and moving to a neighbour, need no rerun.

import { onChange } from "./changes.js";
import { button, fill, h, number, tabs } from "./dom.js";
import { liveMarks } from "./live.js";
import { addressWith, amend, visit } from "./navigation.js";
import { patch } from "./patch.js";
import { isBusy, PAUSE_MS } from "./redrawing.js";
import { announce, update } from "./updating.js";
import { Viewer } from "./viewer.js";
import { loadWrong, wrongButton } from "./wrong.js";

const VIEWS = [["timeline", "Timeline"], ["costs", "Costs"], ["compare", "Compare"], ["details", "Details"], ["edit", "Edit & replay"]];
const READING = "studio-reading"; // the last choice, for an address that names no step
const remember = (isReading) => localStorage.setItem(READING, isReading ? "1" : "");
const PARAMS = ["t", "step", "view", "tool", "find", "pane", "side", "open", "blind", "read"];
const FOLLOWING_VIEWS = ["costs", "compare", "details"];
const RESEND_MS = 1500;
const address = (id) => `/api/transcripts/${encodeURIComponent(id)}`;
const mounted = new WeakMap();
// Blind mode lasts, across pages and through Back, until the reader ends it.
const root = document.documentElement;
let lastPlace;

function placeInAddress() {
  const params = new URL(location).searchParams;
  return Object.fromEntries(PARAMS.map((name) => [name, params.get(name) || null]));
}

class Debugger {
  outbox = [];
  sent = 0;
  #arriving = 0;
  #settled = false;
  #resending;

  constructor(parent) {
    this.head = h(".head");
    this.viewer = new Viewer({
      onChange: () => (this.#note(), this.viewer.blind && this.#drawHead()),
      onBlind: (blind) => this.#onBlind(blind),
      onRenumbered: () => (this.#drawHead(), this.checkAgain()),
      onReading: () => (remember(this.viewer.reading.isOn), this.#drawHead()),
      onEdit: () => this.#show("edit"),
      onDetails: () => this.#show("details"),
      onFinding: (action, finding) => this.#onFinding(action, finding),
    });
    Object.assign(this.viewer.keys, {
      e: ["Edit and replay this decision", () => this.viewer.blind || this.#show("edit")],
      p: ["Mark the run as passed; again to take that back", () => this.#mark("passed")],
      f: ["Mark the run as failed; again to take that back", () => this.#mark("failed")],
      "]": ["Next transcript", () => this.#neighbour(1)],
      "[": ["Previous transcript", () => this.#neighbour(-1)],
    });
    this.node = h(".debugger", null, this.head, this.viewer.node);
    parent.append(this.node);
    addEventListener("popstate", this.#follow);
    onChange(this.node, async () => this.#settled && (await announce(this.viewer)));
    this.checkAgain = onChange(this.node, () => this.#catchUp());
    this.checkView = onChange(this.node, () => this.#redrawView(), PAUSE_MS);
  }

  /** Python draws these views, so they need a run of the page to keep up with the header. */
  #redrawView() {
    const { viewer: { outline }, data } = this;
    if (!this.#settled || !this.#isShown || !FOLLOWING_VIEWS.includes(this.view)) return;
    if (outline.id !== data.revision[0] || outline.revision <= data.drawnRevision) return;
    if (!isBusy() && !document.activeElement?.matches("input, textarea")) this.setTriggerValue("grown", Date.now());
    this.checkView(); // until it has been drawn: Streamlit drops a request that comes during a run
  }

  async #catchUp() {
    if (!this.#settled || !this.#isShown) return;
    const arriving = this.#arriving;
    try {
      await update(this.viewer, () => this.#drawHead());
    } catch (error) {
      if (error.status === 404 && arriving === this.#arriving) return this.#showMissing(error);
    }
    this.#drawHead();
    this.checkView();
  }

  #showMissing(error) {
    this.node.dataset.missing = "true";
    fill(this.head, h(".bar", null, h("p.problem.grow", { role: "alert" }, error.message), ...this.#arrows(this.place.t)));
  }

  /** Called on every run of the page. */
  update(data, setStateValue, setTriggerValue) {
    const before = this.data;
    Object.assign(this, { data, setStateValue, setTriggerValue });
    this.outbox = this.outbox.filter((event) => event.number > data.handled);
    this.sent = Math.max(this.sent, data.handled);
    const rewritten = before?.revision[0] === data.revision[0] && before.revision[1] !== data.revision[1];
    const changed = before && (rewritten || before.handled !== data.handled);
    if (changed) this.viewer.api.forget();
    // Python hears of no step, so it resumes at an earlier one.
    if (!before && data.resumed && lastPlace?.t === data.address.t) visit(addressWith({ ...lastPlace, blind: null }), { replace: true });
    if (this.#follow()) return;
    if (changed && this.#settled) this.#open();
    else this.#drawHead();
  }

  get #isShown() {
    return this.node.isConnected && location.pathname.endsWith("/debugger");
  }

  get view() {
    return VIEWS.find(([view]) => view === this.place.view)?.[0] ?? "timeline";
  }

  /** Shows what the address says, unless it is shown already. */
  #follow = () => {
    if (!this.node.isConnected) removeEventListener("popstate", this.#follow);
    const place = placeInAddress();
    if (!this.#isShown || !place.t || JSON.stringify(place) === JSON.stringify(this.place)) return false;
    if (place.blind) root.toggleAttribute("data-blind", true);
    if (root.hasAttribute("data-blind") && (place.view || !place.blind)) {
      visit(addressWith({ blind: "1", view: null, tool: null, pane: null, side: null }), { replace: true });
    } else {
      this.place = lastPlace = place;
      this.#arrive();
    }
    return true;
  };

  /** With text to find and no step, it opens on the first match. */
  async #arrive() {
    const [{ step, find, pane, side, open, blind, read }, { viewer }, arriving] = [this.place, this, ++this.#arriving];
    this.#settled = false;
    const isLeftToUs = !step && !pane && !this.place.view;
    const reading = read ?? (isLeftToUs && localStorage.getItem(READING));
    viewer.arrange({ tab: pane, side, unfolded: open?.split(",") ?? [], blind: Boolean(blind), read: reading });
    if (!(await this.#open(step ?? "", find ?? "")) || arriving !== this.#arriving) return;
    this.#settled = true;
    this.#note();
    this.checkAgain(); // it may have been fetched ahead, some time ago
  }

  async #open(step, find) {
    const id = this.place.t;
    this.node.dataset.view = this.view;
    try {
      const onOutline = () => ((this.node.dataset.missing = ""), this.#drawHead());
      if (!(await this.viewer.open(address(id), step, onOutline, find))) return;
      const inGroup = new URLSearchParams(new URL(location).searchParams.get("list") ?? "").has("failure");
      loadWrong(this.viewer, { inGroup, select: inGroup && step === "" && !find }).then((arrived) => arrived && this.#drawHead());
      const next = this.data.neighbours[this.data.neighbours.indexOf(id) + 1];
      if (next) this.viewer.prefetch(address(next));
      return true;
    } catch (error) {
      this.#showMissing(error);
    }
  }

  /** Keeps the address up to date with the viewer. */
  #note() {
    const { viewer } = this;
    if (!this.#isShown || viewer.base !== address(placeInAddress().t)) return;
    amend({
      step: viewer.row?.step,
      find: viewer.search.text,
      pane: viewer.tab !== "saw" && viewer.tab,
      side: viewer.side !== "steps" && viewer.side,
      open: [...viewer.unfolded].join(","),
      read: viewer.reading.isOn && (viewer.reading.isExact ? "exact" : "1"),
    });
    this.place = lastPlace = placeInAddress();
  }

  #onBlind(blind) {
    root.toggleAttribute("data-blind", blind);
    this.place = lastPlace = { ...this.place, blind: blind ? "1" : null };
    visit(addressWith({ blind: this.place.blind }), { replace: true });
    this.#drawHead();
  }

  #neighbour(direction) {
    const { neighbours } = this.data;
    const at = neighbours.indexOf(this.place.t);
    const t = at >= 0 && neighbours[at + direction];
    if (t) visit(addressWith({ t, open: this.viewer.lastingFolds.join(","), step: null, tool: null, with: null, among: null, earlier: null, from: null, scroll: null, view: this.view !== "edit" && this.place.view }));
  }

  /** Reading is the timeline with another pane, so that both keep the step, the search and blind mode. */
  #show(view, tool = null, step = this.place.step) {
    const read = { read: this.place.read ?? "1", timeline: null };
    if (view in read) remember(view === "read");
    const url = addressWith({ view: !(view in read) && view, read: view in read ? read[view] : this.place.read, tool, step, scroll: null });
    if (url.href !== location.href) visit(url);
  }

  #onFinding(action, finding) {
    // The next transcript may be on its way while this one is still on screen.
    const { key, rule, tool } = finding;
    if (action !== "edit") return this.#send({ action, key, rule, tool, transcript: this.viewer.outline.id });
    const onIt = finding.decisions.includes(Number(this.viewer.row.call?.slice(1)));
    this.#show("edit", tool, !onIt && finding.decisions.length ? `d${finding.decisions[0]}` : undefined);
  }

  #mark(outcome) {
    const { outline, blind } = this.viewer;
    if (outline && !blind) this.#send({ action: "mark", outcome, transcript: outline.id });
  }

  /** Streamlit drops quick events, so each is sent again until Python says that it has handled it. */
  #send(event) {
    if (event) this.outbox.push({ ...event, number: ++this.sent });
    clearTimeout(this.#resending);
    if (!this.outbox.length || !this.node.isConnected) return;
    this.setStateValue("outbox", this.outbox.map((one) => ({ ...one, sentAt: Date.now() })));
    this.#resending = setTimeout(() => this.#send(), RESEND_MS);
  }

  #arrows(id) {
    const { neighbours, first, total, soFar } = this.data;
    const at = neighbours.indexOf(id);
    const arrow = (symbol, direction, label) =>
      button(symbol, () => this.#neighbour(direction), { "aria-label": label, title: label, "data-focus": label, disabled: (at < 0 || !neighbours[at + direction]) && "" });
    const place = at >= 0 && h("span.quiet", null, `${number(first + at + 1)} of ${number(total)}${soFar ? " so far" : ""}`);
    return [place, arrow("‹", -1, "Previous transcript"), arrow("›", 1, "Next transcript")];
  }

  #drawHead() {
    const { outline, blind, findings } = this.viewer;
    if (!outline || this.node.dataset.missing) return;
    const outcome = outline.outcome && h(`span.chip.${outline.outcome}`, null, `${outline.symbols[outline.outcome]} ${outline.outcome}`);
    const mark = (word, label, key) =>
      button(`${outline.symbols[word]} ${label}`, () => this.#mark(word), { "aria-label": `Mark as ${word}`, title: `Mark as ${word} (${key})`, "data-focus": word });
    const facts = [...(outline.origin ? [outline.origin] : []), ...outline.facts, `${number(findings.length)} finding${findings.length === 1 ? "" : "s"}`].join(" · ");
    patch(
      this.head,
      h(
        ".bar",
        null,
        h("h1.grow", { title: this.viewer.title }, this.viewer.title),
        !blind && liveMarks(outline),
        !blind && mark("passed", "Pass", "p"),
        !blind && mark("failed", "Fail", "f"),
        ...this.#arrows(outline.id),
      ),
      h(
        ".bar",
        null,
        outline.isReplay && h("span.chip.supplied", null, "replay"),
        !blind && outcome,
        h("span.quiet.grow", null, blind ? "Blind: the answer, what follows, the outcome and the findings are hidden." : facts),
        this.view === "timeline" && wrongButton(this.viewer),
        !blind && tabs([["read", "Read"], ...VIEWS], this.view === "timeline" && this.viewer.reading.isOn ? "read" : this.view, (view) => this.#show(view)),
        button("Blind", () => this.viewer.setBlind(!blind), { "aria-pressed": String(blind), "data-focus": "blind", title: "b", disabled: this.view !== "timeline" && "" }),
      ),
      ...outline.misreads.map((text) => h(".bar", { role: "note" }, h("span.chip.warning", null, "▲ import"), h("span.grow", { title: text }, text))),
    );
  }
}

export default function mount({ data, parentElement, setStateValue, setTriggerValue }) {
  if (!data) return;
  if (!mounted.has(parentElement)) mounted.set(parentElement, new Debugger(parentElement));
  mounted.get(parentElement).update(data, setStateValue, setTriggerValue);
}
