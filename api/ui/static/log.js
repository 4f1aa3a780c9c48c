// Follows a task's output by asking for what lies past the last byte, which any replica can answer.
import { send } from "./replicas.js";

const interval = 500;
const firstLines = 1000;
const keptCharacters = 1 << 20;
// ECMA-48: a control sequence, an operating system command such as a title or a link, or a short escape.
const escapes = /\x1b(?:\[[ -?]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])|[\x00-\x08\x0b-\x1f\x7f]/g;
const unfinishedEscape = /\x1b(?:\[[ -?]{0,64}|\][^\x07\x1b\n]{0,2048}|[ -/]{0,4})$/;

// readable drops what is meant for a terminal. A sequence that the end of a part cuts in two waits for the next.
function readable(place, bytes) {
  const text = place.held + place.decoder.decode(bytes, { stream: true });
  place.held = text.match(unfinishedEscape)?.[0] ?? "";
  return text.slice(0, text.length - place.held.length).replace(/\r+(?=[^\r\n])/g, "\n").replace(escapes, "");
}

function markCut(pane) {
  pane.parentElement.querySelector(".cut").hidden = false;
}

function append(pane, text) {
  if (!text) return;
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
  pane.append(text);
  let excess = pane.textContent.length - keptCharacters;
  while (excess > 0 && pane.childNodes.length > 1) {
    excess -= pane.firstChild.length;
    pane.firstChild.remove();
    markCut(pane);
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
  const start = Number(response.headers.get("Berth-Log-Offset"));
  if (start > (place.offset ?? 0)) markCut(pane);
  place.offset = start;
  const limit = place.offset + 2 * keptCharacters;
  const reader = response.body.getReader();
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    append(pane, readable(place, part.value));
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

export async function followLog(pane) {
  const place = { decoder: new TextDecoder(), held: "" };
  while (pane.isConnected && (document.hidden || (await read(pane, place).catch(() => true)))) {
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}
