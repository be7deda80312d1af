// Changes to labels on their way to the studio. Each names its fields and what they held, so sending it twice is
// harmless, and it stays in the browser's storage until the studio has committed it.

const BATCH = 10;
const RETRY_MS = 1000;

/** `path` is below the reviewer's page. An error from the studio carries its `status`. */
export async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(40_000) }).catch(() => null);
  // A proxy answers for a studio that is down, with a page of its own.
  if (!response || response.status >= 502) throw new Error("The studio is not answering.");
  if (response.ok) return response.json();
  const text = await response.text();
  const message = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text).error : text;
  throw Object.assign(new Error(message.slice(0, 300)), { status: response.status });
}

export class Outbox {
  waiting = []; // of { key, id, write }, oldest first. A write is the changed fields, and `was`.
  problem = null;
  #prefix = `outbox:${location.pathname}`;
  #sending = null;
  #timer;
  #stamp = 0;

  constructor({ onChange, onStored }) {
    Object.assign(this, { onChange, onStored });
    for (const key of Object.keys(localStorage).filter((name) => name.startsWith(this.#prefix)).sort()) {
      const [id] = key.slice(this.#prefix.length).split("/");
      this.waiting.push({ key, id, write: JSON.parse(localStorage.getItem(key)), tried: true });
    }
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
  }

  /** The fields of a label that the studio does not have yet. */
  unsaved(id) {
    const { was, ...fields } = Object.assign({}, ...this.waiting.filter((one) => one.id === id).map((one) => one.write));
    return fields;
  }

  put(id, fields, was, delay = 0) {
    // A write that may have arrived must be sent again as it was, so only an untried one takes more fields.
    let entry = this.waiting.findLast((one) => one.id === id);
    if (!entry || entry.tried) {
      this.#stamp = Math.max(Date.now(), this.#stamp + 1);
      this.waiting.push((entry = { key: `${this.#prefix}${id}/${this.#stamp}`, id, write: {} }));
    }
    entry.write = { ...entry.write, ...fields, was: { ...was, ...entry.write.was } };
    this.#sendIn(delay);
    this.onChange();
    localStorage.setItem(entry.key, JSON.stringify(entry.write));
  }

  /** Resolves when nothing is waiting, or when sending has failed and will be tried again. */
  flush() {
    return (this.#sending ??= this.#send().finally(() => (this.#sending = null)));
  }

  #sendIn(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.flush(), delay);
  }

  async #send() {
    try {
      while (this.waiting.length) {
        const isFirstOfLabel = (entry) => entry === this.waiting.find((one) => one.id === entry.id);
        const batch = this.waiting.filter(isFirstOfLabel).slice(0, BATCH);
        for (const entry of batch) entry.tried = true;
        const { refused, labels } = await call("labels", Object.fromEntries(batch.map(({ id, write }) => [id, write])));
        this.waiting = this.waiting.filter((entry) => !batch.includes(entry));
        for (const { key, id } of batch) {
          localStorage.removeItem(key);
          if (refused[id]) this.#abandon(id);
          this.onStored(id, labels[id], refused[id]);
        }
      }
      this.problem = null;
    } catch (error) {
      this.problem = error;
      this.#sendIn(RETRY_MS);
    }
    this.onChange();
  }

  /** Later answers built on one that was refused. Only their typed text still goes. */
  #abandon(id) {
    const later = this.waiting.filter((entry) => entry.id === id);
    const typed = later.filter(({ write }) => "note" in write);
    this.waiting = this.waiting.filter((entry) => entry.id !== id);
    for (const { key } of later) localStorage.removeItem(key);
    for (const { write } of typed) this.put(id, { note: write.note }, { note: write.was.note });
  }
}
