const RETRY_MILLISECONDS = 1000;

// Only what differs is touched, so focus, selected text, scrolling and open sections survive.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// An element with an id is matched by it, and any other node by its place.
function patchChildren(old, fresh) {
  let next = old.firstChild;
  const dropUntil = (end) => {
    while (next !== end) {
      next = next.nextSibling;
      (next ? next.previousSibling : old.lastChild).remove();
    }
  };
  for (const node of [...fresh.childNodes]) {
    const match = node.id ? document.getElementById(node.id) : next;
    if (match?.parentNode === old && match.nodeName === node.nodeName && match.id === node.id) {
      dropUntil(match);
      patch(match, node);
      next = match.nextSibling;
    } else {
      old.insertBefore(node, next);
    }
  }
  dropUntil(null);
}

// News waits while a button is down, since a link that moves under it would lose the click.
let news = {};
let isPressed = false;

function draw() {
  if (isPressed) return;
  const focused = document.activeElement;
  const holder = focused.closest("[id]")?.id;
  for (const [id, html] of Object.entries(news)) {
    const template = Object.assign(document.createElement("template"), { innerHTML: html });
    patchChildren(document.getElementById(id), template.content);
  }
  news = {};
  // A site that has moved to another quality group has a new row.
  if (!focused.isConnected) {
    document.getElementById(holder)?.querySelector(focused.localName)?.focus({ preventScroll: true });
  }
}

addEventListener("pointerdown", () => (isPressed = true));
for (const event of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(event, () => {
    isPressed = false;
    setTimeout(draw); // after the click
  });
}

// It reconnects by itself, since a browser gives up on a forwarded port with nothing behind it.
async function listen(signal) {
  const query = new URLSearchParams(location.search);
  if (document.hidden) query.set("hidden", "");
  while (!signal.aborted) {
    const stream = new EventSource(`events?${query}`);
    stream.onopen = () => document.body.classList.remove("disconnected");
    stream.onmessage = (message) => {
      Object.assign(news, JSON.parse(message.data));
      draw();
    };
    await new Promise((end) => (stream.onerror = signal.onabort = end));
    stream.close();
    if (signal.aborted) return;
    document.body.classList.add("disconnected");
    await new Promise((end) => setTimeout(end, RETRY_MILLISECONDS));
  }
}

// A browser allows only six streams, so of the hidden tabs only one listens for the run's end.
let following;

function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  if (document.hidden) navigator.locks.request("hidden", { signal }, () => listen(signal)).catch(() => {});
  else listen(signal);
}

document.addEventListener("visibilitychange", follow);
follow();
