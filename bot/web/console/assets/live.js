// Fetches the page again, and changes only what differs, so that the reader keeps their place.

import { showLocalTimes } from "./times.js";

const EVERY_MS = 2000;
const PATIENCE_MS = 8000;

const main = document.querySelector("main");
const lostNotice = document.getElementById("lost");
const selectedNotice = document.getElementById("selected");

function holdsSelection(node) {
  const selection = getSelection();
  return node.nodeName === "SECTION" && !selection.isCollapsed && selection.containsNode(node, true);
}

function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a review or the filters are unfolded is up to the reader.
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

// Children are matched by id, or else by position. None is ever moved, which would lose its focus and selection.
function updateChildren(shown, fresh) {
  const left = [...shown.childNodes];
  const drop = (nodes) => nodes.filter((node) => !holdsSelection(node)).forEach((node) => node.remove());
  for (const child of [...fresh.childNodes]) {
    const isNext = left.length && !left[0].id && left[0].nodeName === child.nodeName;
    const index = child.id ? left.findIndex((node) => node.id === child.id) : isNext ? 0 : -1;
    if (index < 0) {
      shown.insertBefore(child, left[0] ?? null);
    } else {
      drop(left.splice(0, index));
      update(left.shift(), child);
    }
  }
  drop(left);
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || holdsSelection(shown)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(shown, fresh);
  updateChildren(shown, fresh);
}

// Not every browser holds the view still by itself when something above it grows.
function keepingPlace(change) {
  const top = (element) => element.getBoundingClientRect().top;
  const marks = scrollY ? [...main.querySelectorAll("[id]")].map((element) => [element, top(element)]) : [];
  change();
  const mark = marks.find(([element, was]) => was >= 0 && was < innerHeight && element.isConnected);
  if (mark) scrollBy(0, top(mark[0]) - mark[1]);
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if ([401, 404].includes(response.status)) return location.reload();
  if (!response.ok && response.status !== 400) throw new Error(`The service answered ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  showLocalTimes(page);
  keepingPlace(() => update(main, page.querySelector("main")));
  document.title = page.title;
}

async function poll() {
  try {
    if (!document.hidden) {
      await refresh();
      lostNotice.hidden = true;
    }
  } catch {
    lostNotice.hidden = false;
  }
  setTimeout(poll, EVERY_MS);
}

document.addEventListener("selectionchange", () => {
  selectedNotice.hidden = ![...main.querySelectorAll("section")].some(holdsSelection);
});
showLocalTimes(main);
setTimeout(poll, EVERY_MS);
