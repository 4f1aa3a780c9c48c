// Sends requests to the replica that served the page, or to another one while that does not answer.

const home = location.origin;
const origins = [home, ...(document.body.dataset.peers ?? "").split(" ").filter((origin) => origin.startsWith(`${location.protocol}//`))];
// Behind a load balancer one origin stands for all replicas, and its next try may reach another.
// While a leader is chosen the balancer may have none, so a write, which nothing else would repeat, keeps trying for 5 s.
const readTries = 3;
const writeTries = 20;
const retryPause = 250;
const homeRetry = 5000;
let current = 0;
let pass = document.body.dataset.pass;

export const away = () => (current === 0 ? "" : origins[current]);

// renew keeps the proof, for other replicas, that this page came from one of them.
export function renew(page, response) {
  if (new URL(response.url).origin === home) pass = page.body.dataset.pass;
}

// send tries each replica. A write may be repeated, because its form holds an idempotency key.
// An answer from a replica that is cut off is used only if no other does better.
export async function send(path, { patience = 4000, ...options } = {}) {
  const first = current;
  const tries = Math.max(origins.length, options.method === "POST" ? writeTries : readTries);
  let fallback;
  for (let step = 0; step < tries; step++) {
    if (step >= origins.length) await new Promise((resolve) => setTimeout(resolve, retryPause));
    const signal = AbortSignal.timeout(patience);
    const index = (first + step) % origins.length;
    const response = await fetch(origins[index] + path, {
      ...options,
      credentials: "include",
      headers: { "Berth-Pass": pass },
      signal,
    }).catch(() => null);
    // Whatever lacks this header comes from a proxy whose replica is gone, or from a replica that cannot serve it now.
    const health = response?.headers.get("Berth-Dashboard");
    if (health === "current") {
      current = index;
      return response;
    }
    // The clone is read at once, before the request's time runs out.
    if (health && !fallback) fallback = await response.clone().blob().then(() => response, () => null);
    // Neither a long wait nor a request to slow down is worth repeating.
    if (step >= origins.length - 1 && (fallback || signal.aborted || response?.status === 429)) break;
  }
  if (fallback) return fallback;
  throw new Error("no replica answers");
}

setInterval(async () => {
  if (current === 0) return;
  const response = await fetch("/readyz", { signal: AbortSignal.timeout(homeRetry) }).catch(() => null);
  if (response?.ok) current = 0;
}, homeRetry);
