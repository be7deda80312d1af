// Saves a file that Python has just made.

const saved = new Set();

export default function mount({ data: { id, name, text } }) {
  if (saved.has(id)) return;
  saved.add(id);
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
