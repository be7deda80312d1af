// Makes the browser's history follow what the user does, on every page of the studio.

const SCROLL_PAUSE_MS = 150;
const RESTORE_MS = 8000;
const LINK_CHECK_MS = 2000;

const push = history.pushState.bind(history);
const main = () => document.querySelector('[data-testid="stMain"]');
const isIdle = () => document.querySelector('[data-test-script-state="notRunning"]');

let mayAddEntry = false;
let isLeaving = false;
let restoring;
let scrollTimer;

function isHere(address) {
  const [there, here] = [new URL(address, location), new URL(location)];
  for (const url of [there, here]) {
    url.searchParams.delete("scroll");
    url.searchParams.sort();
  }
  return there.href === here.href;
}

/** Goes to an address of the studio with no reload. Streamlit takes it for Back or Forward, and draws that page. */
export function visit(url, { replace = false } = {}) {
  if (replace || isHere(url)) history.replaceState({}, "", url);
  else push({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The present address with some parameters changed. An empty value removes its parameter. */
export function addressWith(params) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(params)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

/** Notes a change that Python need not draw. */
export function amend(params) {
  const url = addressWith(params);
  try {
    if (url.href !== location.href) history.replaceState(history.state, "", url);
  } catch {
    // Safari limits how often the address may change, and a held key passes that. A later step catches up.
  }
}

// Streamlit adds an entry for a page's parameters, another for its path, and one whenever Python completes an
// address. Back should undo one action of the user, so only the first that leads elsewhere is added.
history.pushState = (state, unused, url) => {
  if (isHere(url)) return history.replaceState(state, unused, url);
  if (mayAddEntry) push(state, unused, url);
  else history.replaceState(state, unused, url);
  mayAddEntry = isLeaving = false;
  clearTimeout(scrollTimer);
};

function noteScroll() {
  clearTimeout(scrollTimer);
  if (main() && !restoring && !isLeaving) amend({ scroll: Math.round(main().scrollTop) });
}

/** A page is drawn piece by piece, so this goes on until it is long enough. */
function restoreScroll() {
  const top = Number(new URL(location).searchParams.get("scroll")) || 0;
  const started = performance.now();
  let hasRun = false;
  const again = () => {
    main()?.scrollTo({ top, behavior: "instant" });
    hasRun ||= !isIdle();
    const waited = performance.now() - started;
    const isDone = isIdle() && (hasRun || waited > 500) && Math.abs(main()?.scrollTop - top) < 2;
    restoring = isDone || !top || waited > RESTORE_MS ? undefined : requestAnimationFrame(again);
  };
  stopRestoring();
  clearTimeout(scrollTimer);
  again();
}

function stopRestoring() {
  cancelAnimationFrame(restoring);
  restoring = undefined;
}

function onAction() {
  stopRestoring();
  mayAddEntry = true;
  isLeaving = false;
  noteScroll();
}

function onClick(event) {
  onAction();
  if (event.target.closest?.(".st-key-end_blind button")) document.documentElement.removeAttribute("data-blind");
  const link = event.target.closest?.("a[href]");
  const inThisTab = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || link?.target === "_blank");
  if (!link || !inThisTab) return;
  isLeaving = true; // the page is about to be emptied, which scrolls it
  if (!link.closest(".dense")) return; // Streamlit follows its own links
  event.preventDefault();
  visit(link.href);
}

let firstPressed;

/** When the first half of a double click has changed the page, the second half must not press something else. */
function ignoreStrayClick(event) {
  const button = event.target.closest?.('[data-testid="stButton"] button');
  if (event.detail < 2) firstPressed = button;
  else if (button && button !== firstPressed) event.stopPropagation();
}

/** When a shared studio no longer admits this tab, Streamlit shows only a status code. The studio's answer says why. */
async function explainRefusal() {
  if (document.querySelector('[data-test-connection-state="CONNECTED"]')) return;
  const answer = await fetch("/_stcore/health").catch(() => null);
  if ([401, 403].includes(answer?.status)) location.reload();
}

setInterval(explainRefusal, LINK_CHECK_MS);
for (const type of ["pointerdown", "keydown", "input"]) addEventListener(type, onAction, true);
addEventListener("wheel", stopRestoring, { capture: true, passive: true });
addEventListener("click", onClick, true);
addEventListener("click", ignoreStrayClick, true);
addEventListener("popstate", () => {
  mayAddEntry = isLeaving = false;
  restoreScroll();
});
addEventListener("scroll", (event) => {
  if (event.target !== main()) return;
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(noteScroll, SCROLL_PAUSE_MS);
}, true);
restoreScroll();
