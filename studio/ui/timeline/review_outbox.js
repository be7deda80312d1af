// Labels on their way to the studio. Each is whole and numbered, so sending it twice is harmless,
// and it stays in the browser's storage until the studio has committed it.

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
  waiting = new Map();
  problem = null;
  #prefix = `outbox:${location.pathname}`;
  #sending = null;
  #timer;

  constructor({ onChange, onRefused }) {
    Object.assign(this, { onChange, onRefused });
    for (const [key, label] of Object.entries(localStorage)) {
      if (key.startsWith(this.#prefix)) this.waiting.set(key.slice(this.#prefix.length), JSON.parse(label));
    }
    addEventListener("beforeunload", (event) => this.waiting.size && event.preventDefault());
  }

  put(id, label, delay = 0) {
    this.waiting.set(id, label);
    this.#sendIn(delay);
    this.onChange();
    localStorage.setItem(this.#prefix + id, JSON.stringify(label));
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
      while (this.waiting.size) {
        const batch = [...this.waiting].slice(0, BATCH);
        const { refused } = await call("labels", Object.fromEntries(batch));
        for (const [id, label] of batch) {
          if (this.waiting.get(id) === label) this.waiting.delete(id);
          // Another tab may have stored a later one.
          if (JSON.parse(localStorage.getItem(this.#prefix + id))?.serial <= label.serial) localStorage.removeItem(this.#prefix + id);
          if (refused[id]) this.onRefused(id, refused[id]);
        }
      }
      this.problem = null;
    } catch (error) {
      this.problem = error;
      this.#sendIn(RETRY_MS);
    }
    this.onChange();
  }
}
