// The context of each decision, stacked by kind. Clicking a bar jumps to its decision.

import { bisectChart } from "./bisect.js";
import { fill, h, number } from "./dom.js";

const MAX_BARS = 240;
const total = (entry) => entry.slice(1).reduce((sum, tokens) => sum + tokens, 0);

export class Chart {
  constructor(viewer) {
    this.viewer = viewer;
    this.node = h(".chart");
  }

  draw() {
    const { viewer } = this;
    const { chart, legend } = viewer.outline;
    this.places = new Map(chart.map(([step], place) => [step, place]));
    const entries = viewer.blind ? chart.slice(0, (this.places.get(viewer.nearestCall(-1)) ?? -1) + 1) : chart;
    // A long run has more decisions than pixels, so each bar shows the largest of its group.
    this.perBar = Math.ceil(entries.length / MAX_BARS) || 1;
    const shown = [];
    entries.forEach((entry, place) => {
      const bar = Math.floor(place / this.perBar);
      if (!shown[bar] || total(entry) > total(shown[bar])) shown[bar] = entry;
    });
    const peak = Math.max(1, ...shown.map(total));
    this.bars = shown.map((entry) => this.#bar(entry, peak));
    const used = legend.filter((_, kind) => shown.some((entry) => entry[kind + 1] > 0));
    const caption = `Context per decision${this.perBar > 1 ? ` (largest of each ${this.perBar})` : ""}, up to ~${number(peak)} tokens`;
    const key = used.map(([kind, name]) => h("span", null, h("i.swatch", { style: `background: var(--${kind})` }), name));
    fill(this.node, shown.length > 0 && [h(".bars", { role: "img", "aria-label": caption }, this.bars), h(".legend.quiet", null, h("span.caption", null, caption), key, h("span.reading", null, "On a result: tokens × later decisions that read it = carried tokens"))]);
    if (viewer.outline.bisect && !viewer.blind) {
      // The bisect has one more column, for the end of the run.
      this.node.firstChild.append(h(".column"));
      this.node.append(...bisectChart(viewer.outline.bisect, this.places, this.perBar, (step) => viewer.select(step)));
    }
    this.point();
  }

  #bar([step, ...sizes], peak) {
    const { legend } = this.viewer.outline;
    const lines = legend.map(([, name], kind) => sizes[kind] > 0 && `${name}: ~${number(sizes[kind])}`).filter(Boolean);
    const title = [step[0] === "d" ? `Decision ${step.slice(1)}` : `Call ${step}`, ...lines].join("\n");
    const pieces = legend.map(([kind], at) => sizes[at] > 0 && h("i", { style: `height: ${(100 * sizes[at]) / peak}%; background: var(--${kind})` }));
    return h(".column", { title, onclick: () => this.viewer.select(step) }, pieces);
  }

  point() {
    this.current?.classList.remove("current");
    this.current = this.bars[Math.floor(this.places.get(this.viewer.nearestCall(-1)) / this.perBar)];
    this.current?.classList.add("current");
  }
}
