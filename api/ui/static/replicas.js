// Sends requests to the replica that served the page, or to another one while that does not answer.

const home = location.origin;
const origins = [home, ...(document.body.dataset.peers ?? "").split(" ").filter(Boolean)];
const homeRetry = 5000;
let current = 0;
let pass = document.body.dataset.pass;

export const away = () => (current === 0 ? "" : origins[current]);

// renew keeps the proof, for other replicas, that this page came from one of them.
export function renew(page, response) {
  if (new URL(response.url).origin === home) pass = page.body.dataset.pass;
}

// send tries each replica once. A write may be repeated, because its form holds an idempotency key.
// An answer from a replica that is cut off is used only if no other does better.
export async function send(path, { patience = 4000, ...options } = {}) {
  const first = current;
  let fallback;
  for (let step = 0; step < origins.length; step++) {
    const index = (first + step) % origins.length;
    const response = await fetch(origins[index] + path, {
      ...options,
      credentials: "include",
      headers: { "Berth-Pass": pass },
      signal: AbortSignal.timeout(patience),
    }).catch(() => null);
    // Whatever lacks this header comes from a proxy whose replica is gone, or from a replica that cannot serve it now.
    const health = response?.headers.get("Berth-Dashboard");
    if (health === "current") {
      current = index;
      return response;
    }
    // The clone is read at once, before the request's time runs out.
    if (health && !fallback) fallback = await response.clone().blob().then(() => response, () => null);
  }
  if (fallback) return fallback;
  throw new Error("no replica answers");
}

setInterval(async () => {
  if (current === 0) return;
  const response = await fetch("/readyz", { signal: AbortSignal.timeout(homeRetry) }).catch(() => null);
  if (response?.ok) current = 0;
}, homeRetry);
