// Runs in the page: asks the server for the view each second, and says so when what it shows is old.
import { defined } from "../../../base/errors.ts";
import { formatAge } from "../../../base/format.ts";
import { morphChildren } from "./morph.ts";
import { parseChoice, printChoice, type ViewChoice, type ViewReply } from "./protocol.ts";

const EVERY_MILLIS = 1000;
const PATIENCE_MILLIS = 3000;
const OLD_AFTER_MILLIS = 5000;

const element = <T extends HTMLElement>(selector: string): T | undefined =>
  document.querySelector<T>(selector) ?? undefined;
const [main, state, notice] = ["main", "#state", "#notice"].map((selector) => defined(element(selector), selector));
const choice = (): ViewChoice => parseChoice(location.hash.slice(1));

/** The one clock stops while the machine sleeps, and the other can be set back. */
const clocks = (): number[] => [performance.now(), Date.now()];
let shown: { readonly title: string; readonly takenAt: readonly number[] } | undefined;
let outage: string | undefined;
let requests = 0;

async function ask(): Promise<ViewReply> {
  // An address with a password in it cannot be the base of a request.
  const url = new URL(`view?${printChoice(choice())}`, location.origin + location.pathname);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MILLIS) });
    return response.ok
      ? await response.json()
      : { outage: `the dashboard's server answers with error ${response.status}` };
  } catch (error) {
    const isLate = error instanceof DOMException && error.name === "TimeoutError";
    return { outage: `the dashboard's server ${isLate ? "does not answer" : "cannot be reached"}` };
  }
}

function setText(target: HTMLElement, text: string): void {
  const wanted = document.createDocumentFragment();
  wanted.append(text);
  morphChildren(target, wanted);
}

function showAge(): void {
  const takenAt = shown?.takenAt;
  const age = takenAt ? Math.max(...clocks().map((now, i) => now - takenAt[i])) : 0;
  const isOld = outage !== undefined || age > OLD_AFTER_MILLIS;
  const cause = outage ?? "the dashboard's server has nothing newer yet";
  const label = shown ? (isOld ? `${formatAge(age)} old` : "live") : isOld ? "no data" : "connecting";
  document.body.classList.toggle("old", isOld);
  state.className = `badge ${isOld ? "bad" : shown ? "good" : "faint"}`;
  setText(state, label);
  notice.hidden = !isOld;
  if (isOld)
    setText(notice, shown ? `What you see is ${label}: ${cause}.` : `Nothing is known of the fleet: ${cause}.`);
  document.title = `${isOld ? `(${label}) ` : ""}${shown?.title ?? "Pretick fleet"}`;
}

async function refresh(): Promise<void> {
  const [request, askedAt] = [++requests, clocks()];
  const reply = await ask();
  if (request !== requests) return;
  outage = reply.outage;
  if (reply.view) {
    const { title, markup, ageMillis } = reply.view;
    const template = document.createElement("template");
    // The server has escaped all that nodes and users wrote.
    template.innerHTML = markup;
    const wasOpen = element("aside")?.dataset.node;
    morphChildren(main, template.content);
    followPanel(wasOpen);
    shown = { title, takenAt: askedAt.map((time) => time - ageMillis) };
  } else if (shown) outage ??= "the dashboard's server has just started";
  showAge();
}

/** The focus goes to a node's panel as it opens, and back to that node's row as it closes. */
function followPanel(wasOpen: string | undefined): void {
  const panel = element("aside");
  if (panel?.dataset.node === wasOpen) return;
  (panel ?? element(`tr a[data-node="${CSS.escape(wasOpen ?? "")}"]`))?.focus({ preventScroll: true });
}

main.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  history.replaceState(null, "", `#${printChoice({ ...choice(), find: target.value })}`);
  void refresh();
});
addEventListener("hashchange", () => {
  const { find, node } = choice();
  const field = element<HTMLInputElement>("#find");
  // Closing needs no server.
  const panel = element("aside");
  if (panel && !node) {
    panel.remove();
    followPanel(panel.dataset.node);
  }
  if (field && field.value !== find) {
    field.value = find;
    element("#nodes")?.scrollIntoView();
  }
  void refresh();
});
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && choice().node) location.hash = printChoice({ ...choice(), node: "" });
});
// A browser slows the timers of a hidden page.
document.addEventListener("visibilitychange", () => {
  showAge();
  void refresh();
});

setInterval(showAge, EVERY_MILLIS / 2);
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, EVERY_MILLIS));
}
