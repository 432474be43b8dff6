// A hidden tab lets go of its stream: a browser allows only six, and the coordinator can rest.
let stream;

function replace(part, html) {
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  part.innerHTML = html;
  part.querySelectorAll(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
}

function follow() {
  stream?.close();
  if (document.hidden) return;
  const offline = document.getElementById("offline");
  stream = new EventSource("events" + location.search);
  stream.onopen = () => (offline.hidden = true);
  stream.onerror = () => (offline.hidden = false);
  stream.onmessage = (message) => {
    for (const [id, html] of Object.entries(JSON.parse(message.data))) {
      replace(document.getElementById(id), html);
    }
  };
}

document.addEventListener("visibilitychange", follow);
follow();
