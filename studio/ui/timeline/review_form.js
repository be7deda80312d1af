// The questions. Each gives its prompt and its choices as `[key, label, action]`, for the keys and the buttons alike.

import { button, count, h } from "./dom.js";

// Not the keys that step, undo, defer or give a verdict.
const CHOICE_KEYS = "1234567890aceghilmoqsvwxyz";
const STEP_KEYS = "123456789abceghimnqrsvwyzABCDEFGHLMPQRSTUVWXYZ";
const MARKS = { pass: "✓", fail: "✕", deferred: "…" };
const SHOWN_CELLS = 30;
const QUESTION_NAMES = { verdict: "Verdict", step: "First bad step", newcomer: "Newcomer", note: "Note", cause: "Cause", tool: "Tool" };

const keyed = (options) => options.slice(0, CHOICE_KEYS.length).map(([label, action], at) => [CHOICE_KEYS[at], label, action]);

export const QUESTIONS = {
  verdict: (desk) => ({
    prompt: desk.label.state === "done" ? "You have answered this one. Answer again to change it." : "Did the agent do its job? Read with j and k.",
    choices: [
      ["p", "Pass", () => desk.finish({ verdict: "pass", step: null, newcomer: null, cause: null, tool: "" })],
      ["f", "Fail", () => desk.answer({ verdict: "fail", state: "draft" }, "step")],
      ["c", desk.label.note ? "Edit the note" : "Add a note", () => desk.ask("remark")],
      desk.label.state === "done" && !desk.revealed && ["r", "Reveal the outcome, findings and other labels", () => desk.reveal()],
    ],
  }),
  step: (desk) => ({
    prompt: "Which step went wrong first? Press the key beside it; Page Up and Page Down show more. A user's message counts too.",
    onRows: [...desk.viewer.marks].map(([message, key]) => [key, "", () => desk.nameStep(message)]),
    choices: [
      ["Enter", "The selected step", () => desk.nameStep(desk.viewer.row?.m)],
      ["x", "No single step", () => desk.answer({ step: null, newcomer: null }, "note")],
    ],
  }),
  newcomer: (desk) => ({
    prompt: "Seeing only what the model saw here, could a capable newcomer have got this right?",
    choices: [["y", "Yes", "yes"], ["n", "No", "no"], ["s", "Not sure", "unsure"]].map(([key, label, newcomer]) => [key, label, () => desk.answer({ newcomer }, "note")]),
  }),
  note: (desk) => ({
    prompt: "What happened? Say what you saw, not why. Shift+Enter starts a new line.",
    typing: "note",
    choices: [["Enter", "Go on", () => desk.answer({}, "cause")]],
  }),
  remark: (desk) => ({ prompt: "A note on this transcript.", typing: "note", choices: [["Enter", "Done", () => desk.ask("verdict")]] }),
  cause: (desk) => ({
    prompt: "What caused it?",
    choices: [
      ...keyed(desk.causes.map(({ id, name }) => [name, () => desk.nameCause(id)])),
      ["+", "Another…", () => desk.ask("otherCause")],
      ["Enter", desk.label.cause ? "Keep it" : "Decide later", () => desk.nameCause(desk.label.cause)],
    ],
  }),
  otherCause: (desk) => ({
    prompt: "Name the cause in a few words. The whole team can then choose it.",
    typing: desk.causes.map(({ name }) => name),
    choices: [["Enter", "Use it", () => desk.addCause(desk.field.value)]],
  }),
  tool: (desk) => ({
    prompt: "Which tool is at fault?",
    choices: [
      ...keyed(desk.tools.map((tool) => [tool, () => desk.finish({ tool })])),
      ["+", "Another…", () => desk.ask("otherTool")],
      ["Enter", desk.label.tool ? "Keep it" : "None", () => desk.finish({})],
    ],
  }),
  otherTool: (desk) => ({
    prompt: "Name the tool, or leave it empty for none.",
    typing: desk.tools,
    choices: [["Enter", "Use it", () => desk.finish({ tool: desk.field.value.trim() })]],
  }),
  finished: (desk) => ({
    prompt: closingWords(desk),
    choices: [desk.unread.length > 0 && ["Enter", "Go on reading", () => desk.show(desk.unread[0])], desk.queue.length > 0 && ["[", "Look back", () => desk.neighbour(-1)]],
  }),
  failed: (desk) => ({ prompt: "This transcript could not be opened.", choices: [["Enter", "Try again", () => desk.show(desk.id)]] }),
};

function closingWords({ unread, queue }) {
  if (unread.length) return `${count(unread.length, "transcript")} still to read.`;
  return queue.length ? "You have read your share. Once it says Saved, you can close this tab." : "Nothing is dealt to you at the moment.";
}

/** A key for each message on screen, so that any of them is one press away. */
export function stepKeys({ rows, list }) {
  const { scrollTop, clientHeight } = list.node;
  const rowAt = (px) => Math.round((px * rows.length) / list.sheet.offsetHeight);
  const messages = new Set(rows.slice(rowAt(scrollTop), rowAt(scrollTop + clientHeight)).flatMap((row) => row.m ?? []));
  return new Map([...messages].slice(0, STEP_KEYS.length).map((message, at) => [message, STEP_KEYS[at]]));
}

/** The transcript's title and facts, and where the reviewer stands. */
export function head(desk) {
  const { queue, viewer } = desk;
  const outline = desk.id && desk.question !== "failed" && viewer.outline;
  const cell = (id, at) => {
    const label = desk.labels.get(id);
    const mark = label?.state === "done" ? label.verdict : label?.state;
    const props = { class: `cell ${mark ?? ""}`, tabindex: -1, title: `${at + 1}: ${mark ?? "unread"}`, "aria-current": id === desk.id && "true" };
    return button(MARKS[mark] ?? "·", () => desk.busy || desk.show(id), props);
  };
  const first = Math.max(0, Math.min(queue.indexOf(desk.id) - 10, queue.length - SHOWN_CELLS));
  const read = `${desk.reviewer} · ${desk.session} · ${queue.length - desk.unread.length} of ${queue.length} read`;
  const facts = outline && (viewer.blind ? "The answer, and all that follows, is hidden." : outline.facts.join(" · "));
  const home = desk.home && h("a", { href: desk.home }, "Back to the session");
  return [
    h(".bar", null, h("h1.grow", null, outline ? outline.title : "Review"), home, h("span.quiet.read", null, read), desk.status),
    h(".bar", null, h("span.quiet.grow", null, facts), h("nav.cells", { "aria-label": "Your transcripts" }, queue.map(cell).slice(first, first + SHOWN_CELLS))),
  ];
}

export const choice = ([key, label], press) =>
  h("button.choice", { type: "button", title: label, onclick: () => press(key) }, h("kbd", null, key === "Enter" ? "↵" : key), h("span", null, label));

/** The questions in order, with the answers so far. */
export function trail(desk) {
  const { label } = desk;
  const message = desk.messageOf(label.step);
  const answers = { ...label, step: message >= 0 && `message ${message}`, cause: desk.causes.find(({ id }) => id === label.cause)?.name };
  const current = { remark: "note", otherCause: "cause", otherTool: "tool" }[desk.question] ?? desk.question;
  const shown = Object.entries(QUESTION_NAMES).filter(([name]) => label.verdict === "fail" || name === "verdict" || name === current || answers[name]);
  return shown.map(([name, title]) => h("li", { "aria-current": name === current && "step" }, title, answers[name] && (name !== current || label.state === "done") && h("b", null, answers[name])));
}

export function revealed({ outcome, labels, metadata }, select) {
  const other = ({ name, verdict, step, facts, note }) =>
    h(
      "p",
      null,
      h("b", null, `${name} `),
      h(`span.chip.${verdict}ed`, null, verdict),
      step !== null && h("button.link", { type: "button", onclick: () => select(`m${step}`) }, `message ${step}`),
      ` ${[facts, note].filter(Boolean).join(" · ")}`,
    );
  return [
    h("p", null, h("b", null, "Recorded outcome "), outcome ? h(`span.chip.${outcome}`, null, outcome) : "none"),
    labels.length ? labels.map(other) : h("p.quiet", null, "Nobody else has answered this one."),
    h("p.quiet", null, Object.entries(metadata).map(([key, value]) => `${key}: ${value}`).join(" · ")),
  ];
}
