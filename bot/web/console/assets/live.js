// Fetches the page again, and changes only what differs, so that the reader keeps their place.

import { showLocalTimes } from "./times.js";

const EVERY_MS = 2000;
const PATIENCE_MS = 8000;
const LINES = "p, h1, h2, h3, dt, dd, summary, label";

const main = document.querySelector("main");
const lostNotice = document.getElementById("lost");
const selectedNotice = document.getElementById("selected");

// A triple click also reaches into the next block, though it selects none of its text. So only text counts.
function selectedTexts() {
  const selection = getSelection();
  if (selection.isCollapsed) return [];
  const ranges = Array.from({ length: selection.rangeCount }, (_, index) => selection.getRangeAt(index));
  const part = (text, range) =>
    text.data.slice(
      text === range.startContainer ? range.startOffset : 0,
      text === range.endContainer ? range.endOffset : undefined,
    );
  const walker = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    const text = walker.currentNode;
    if (ranges.some((range) => range.intersectsNode(text) && part(text, range).trim())) texts.push(text);
  }
  return texts;
}

// The lines that have selected text, which stand still, and the elements around them, which cannot be removed.
let selectedLines = new Set();
let holders = new Set();

function findSelection() {
  selectedLines = new Set(selectedTexts().map((text) => text.parentElement.closest(LINES) ?? text.parentElement));
  holders = new Set();
  for (let node of selectedLines) for (; node !== main; node = node.parentNode) holders.add(node);
  selectedNotice.hidden = !selectedLines.size;
}

// Removes a node, but for the selected lines in it.
function drop(node) {
  if (!holders.has(node)) node.remove();
  else if (!selectedLines.has(node)) [...node.childNodes].forEach(drop);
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
  const children = [...fresh.childNodes];
  for (const [place, child] of children.entries()) {
    // A selected line must not take the place of a new one that has come in above it.
    const isSame = (node) => node.isEqualNode(left[0]);
    const comesLater = selectedLines.has(left[0]) && !isSame(child) && children.slice(place).some(isSame);
    const isNext = left.length && !left[0].id && left[0].nodeName === child.nodeName && !comesLater;
    const index = child.id ? left.findIndex((node) => node.id === child.id) : isNext ? 0 : -1;
    if (index < 0) {
      shown.insertBefore(child, left[0] ?? null);
    } else {
      left.splice(0, index).forEach(drop);
      update(left.shift(), child);
    }
  }
  left.forEach(drop);
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || selectedLines.has(shown)) return;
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
  const marks = scrollY ? [...selectedLines, ...main.querySelectorAll("[id]")].map((each) => [each, top(each)]) : [];
  change();
  const mark = marks.find(([element, was]) => was >= 0 && was < innerHeight && element.isConnected);
  if (mark) scrollBy(0, top(mark[0]) - mark[1]);
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if ([401, 404].includes(response.status)) return location.reload();
  if (!response.ok && response.status !== 400) throw new Error(`The service answered ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Someone else has signed in, in another tab.
  if (page.querySelector("main").dataset.reader !== main.dataset.reader) return location.reload();
  showLocalTimes(page);
  findSelection();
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

document.addEventListener("selectionchange", findSelection);

// A browser may keep this page in memory for Back, in spite of `no-store`, and show it after its reader has signed out.
addEventListener("pagehide", (event) => {
  if (event.persisted) document.body.style.visibility = "hidden";
});
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

showLocalTimes(main);
setTimeout(poll, EVERY_MS);
