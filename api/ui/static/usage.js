// Fills in what a task uses. Its agent takes a second to measure, so the page does not wait for it.
import { send } from "./replicas.js";

const interval = 5000;
const patience = 25000;

async function measure(part) {
  const response = await send(part.dataset.source, { patience });
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  part.replaceChildren(...new DOMParser().parseFromString(text, "text/html").body.childNodes);
}

export async function followUsage(part) {
  const fail = (error) => {
    part.replaceChildren(Object.assign(document.createElement("p"), { className: "body dim", textContent: `Its use is unknown: ${error.message}` }));
  };
  while (part.isConnected) {
    if (!document.hidden) await measure(part).catch(fail);
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}
