// Refreshes the element with data-poll-url every data-poll-s seconds, until a response has it without that attribute.
// Only the nodes that differ change, so focus, selected text, scroll positions and a click in progress survive.
import { formatTimes } from "./times.js";

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
let isPointerDown = false;
addEventListener("pointerdown", ({ button }) => (isPointerDown = button === 0), true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPointerDown = false), true);

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function patchText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.data.length));
  else if (!isSelected(node)) node.data = text;
}

function patchElement(element, source) {
  const isAtEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - 4;
  for (const name of new Set([...element.getAttributeNames(), ...source.getAttributeNames()])) {
    if (name === "open" || element.getAttribute(name) === source.getAttribute(name)) continue;
    if (source.hasAttribute(name)) element.setAttribute(name, source.getAttribute(name));
    else element.removeAttribute(name);
  }
  let next = element.firstChild;
  for (const child of [...source.childNodes]) {
    // A node with an id is matched wherever it follows, and any other only at its own index.
    let match = next;
    while (child.id && match && match.id !== child.id) match = match.nextSibling;
    if (match?.nodeName !== child.nodeName || match.id !== child.id) {
      element.insertBefore(child, next);
      for (const log of element.querySelectorAll(".log")) if (child.contains(log)) log.scrollTop = log.scrollHeight;
      continue;
    }
    while (next !== match) (next = next.nextSibling).previousSibling.remove();
    if (!match.isEqualNode(child)) match instanceof Element ? patchElement(match, child) : patchText(match, child.data);
    next = match.nextSibling;
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
  if (element.matches(".log") && isAtEnd && !isSelected(element)) element.scrollTop = element.scrollHeight;
}

// The delay after a slow response, so that polling does not keep an overloaded site from finishing its runs.
const BACKOFF_FACTOR = 5;
const MAX_BACKOFF_S = 10;

async function pollElement(element) {
  let backoffS = 0;
  while (element.dataset.pollUrl) {
    await sleep(Math.max(element.dataset.pollS, backoffS));
    if (document.hidden) continue;
    const requestedAt = performance.now();
    const options = { headers: { "Blindrun-Fragment": element.id }, redirect: "manual", cache: "no-store" };
    const response = await fetch(element.dataset.pollUrl, options).catch(() => null);
    backoffS = Math.min((BACKOFF_FACTOR * (performance.now() - requestedAt)) / 1000, MAX_BACKOFF_S);
    // The user has signed out or lost access, so the whole page is out of date.
    if (response?.type === "opaqueredirect" || [403, 404].includes(response?.status)) return location.replace(element.dataset.pollUrl);
    const html = response?.ok ? await response.text().catch(() => "") : "";
    const source = new DOMParser().parseFromString(html, "text/html").getElementById(element.id);
    if (!source || isPointerDown) continue;
    formatTimes(source);
    patchElement(element, source);
  }
}

document.querySelectorAll("[data-poll-url]").forEach(pollElement);
