// Follows a task's output by asking for what lies past the last byte, which any replica can answer.
import { send } from "./replicas.js";

const interval = 500;
const firstLines = 1000;
const keptCharacters = 1 << 20;
const colours = /\x1b\[[0-9;]*m/g;

function append(pane, text) {
  if (!text) return;
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
  pane.append(text.replace(colours, ""));
  let excess = pane.textContent.length - keptCharacters;
  while (excess > 0 && pane.childNodes.length > 1) {
    excess -= pane.firstChild.length;
    pane.firstChild.remove();
  }
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

// read appends one response, and returns false once there will be no more.
async function read(pane, place) {
  const from = place.offset === undefined ? `tail=${firstLines}` : `offset=${place.offset}`;
  const response = await send(`${pane.dataset.source}&${from}`, { patience: 6000 });
  if (!response.ok) {
    pane.dataset.note = (await response.text()).trim();
    return true;
  }
  const complete = response.headers.get("Berth-Log-Complete") === "true";
  pane.dataset.note = complete ? "The task wrote nothing here." : "No output yet.";
  place.offset = Number(response.headers.get("Berth-Log-Offset"));
  const limit = place.offset + 2 * keptCharacters;
  const reader = response.body.getReader();
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    append(pane, place.decoder.decode(part.value, { stream: true }));
    place.offset += part.value.length;
    if (place.offset > limit) {
      reader.cancel();
      append(pane, "\n[… skipped ahead: the task writes faster than this page shows …]\n");
      place.offset = undefined;
      return true;
    }
  }
  return !complete;
}

const followed = new WeakSet();

export async function followLog() {
  const pane = document.getElementById("log");
  if (!pane || followed.has(pane)) return;
  followed.add(pane);
  const place = { decoder: new TextDecoder() };
  while (pane.isConnected && (document.hidden || (await read(pane, place).catch(() => true)))) {
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}
