// Keeps the page current. Links and forms go through fetch too, so that they work while the
// replica in the address bar is down.
import { followLog } from "./log.js";
import { morph } from "./morph.js";
import { away, renew, send } from "./replicas.js";
import { followUsage } from "./usage.js";

const interval = 1000;
const writePatience = 25000;
const byID = (id) => document.getElementById(id);
const pathOf = (url) => url.pathname + url.search;

let shown = pathOf(location);
let visit = 0; // grows with each navigation, so that an answer for an earlier one is dropped
let unreached; // where the user wanted to go while no replica answered
let heardAt = new Date();
let toastTimer;

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function toast(text) {
  setText(byID("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText(byID("toast"), ""), 6000);
}

function showConnection(connected) {
  if (connected) heardAt = new Date();
  document.body.classList.toggle("adrift", !connected);
  byID("pulse").className = connected ? "mark ok" : "mark warn";
  setText(byID("pulse"), connected ? "Live" : "Reconnecting");
  byID("adrift").hidden = connected;
  if (!connected) setText(byID("heard"), heardAt.toLocaleTimeString());
  byID("away").hidden = !connected || !away();
  setText(byID("stand-in"), away());
  byID("stand-in").href = away() + shown;
}

async function load(path, options) {
  const response = await send(path, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  renew(page, response);
  return { page, response };
}

const followed = new WeakSet();

// followParts starts on the parts of a page that keep themselves current.
function followParts() {
  for (const part of document.querySelectorAll("[data-source]")) {
    if (followed.has(part)) continue;
    followed.add(part);
    (part.matches(".log") ? followLog : followUsage)(part);
  }
}

// showGone keeps an open page whose subject has left the store, since somebody may be reading its log.
function showGone(cause) {
  byID("gone").hidden = !cause;
  document.body.classList.toggle("gone", Boolean(cause));
  const reason = byID("gone").querySelector("span");
  if (cause && reason.textContent !== cause.textContent) reason.replaceChildren(...cause.childNodes);
}

function show(page, response) {
  if (response.status === 401) return location.reload();
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-part]")) morph(part, page.getElementById(part.id));
  showGone(null);
  followParts();
}

function enter({ page, response }, path, remember) {
  if (remember && path !== shown) history.pushState(null, "", path);
  shown = path;
  unreached = undefined;
  visit++;
  byID("main").replaceChildren();
  show(page, response);
  showConnection(true);
  (document.querySelector("[autofocus]") ?? byID("main")).focus({ preventScroll: true });
  if (remember) scrollTo(0, 0);
}

async function go(path, remember = true) {
  const mine = ++visit;
  const answer = await load(path, { patience: path.startsWith("/ui/act/") ? writePatience : undefined }).catch(() => null);
  if (mine !== visit) return;
  if (answer) return enter(answer, path, remember);
  unreached = [path, remember];
  showConnection(false);
}

async function refresh() {
  if (unreached) return go(...unreached);
  const mine = visit;
  // A confirmation stays as it was shown, so only the connection is checked.
  const still = byID("main").hasAttribute("data-still");
  const answer = await (still ? send("/ui/ping") : load(shown)).catch(() => null);
  if (mine !== visit) return;
  if (!still && answer?.response.status === 404 && !byID("cause")) showGone(answer.page.getElementById("cause"));
  else if (answer && !still) show(answer.page, answer.response);
  showConnection(Boolean(answer));
}

async function write(form, submitter) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const body = new URLSearchParams(new FormData(form, submitter));
  const answer = await load(form.getAttribute("action"), { method: "POST", body, patience: writePatience }).catch(() => null);
  form.ariaBusy = null;
  if (!answer) return toast("No replica answered. Sending it again is safe: it takes effect once.");
  if (answer.response.redirected) {
    toast(form.dataset.done);
    if (form.isConnected) enter(answer, pathOf(new URL(answer.response.url)), true);
  } else if (form.isConnected) {
    show(answer.page, answer.response);
    if (!form.isConnected) (document.querySelector("[autofocus]") ?? byID("main")).focus({ preventScroll: true });
    document.querySelector("[role=alert]")?.scrollIntoView({ block: "center" });
  }
}

function signOut(form) {
  send(form.getAttribute("action"), { method: "POST" }).then(
    () => location.assign(`${away()}/ui/`),
    () => toast("No replica could store the sign-out, so you are still signed in."),
  );
}

document.addEventListener("click", (event) => {
  event.target.closest(".fold > button")?.parentElement.toggleAttribute("open");
  const link = event.target.closest("a[href^='/ui/']:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(pathOf(link));
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.id === "sign-out") return signOut(form);
  if (form.method === "post") return write(form, event.submitter);
  const filled = [...new FormData(form)].filter(([, value]) => value);
  go(`${form.getAttribute("action")}?${new URLSearchParams(filled)}`);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("popstate", () => pathOf(location) !== shown && go(pathOf(location), false));

showConnection(true);
followParts();
for (let pause = interval; ; ) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  const began = performance.now();
  if (!document.hidden) await refresh();
  // A replica that is slow to answer is asked less often.
  pause = Math.min(Math.max(interval, 4 * (performance.now() - began)), 3 * interval);
}
