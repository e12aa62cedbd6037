// Renews the parts marked `data-live`. Every page works without this.
"use strict";

const SECONDS = 5;
const asOf = document.getElementById("status");
const pause = document.getElementById("pause");
const stale = document.getElementById("stale");
let roundsMissed = 0;

// A part that someone is typing in, has selected text in or has moved to by keyboard is left alone.
function isInUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(part, true));
}

async function renew() {
  const answer = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(20000) });
  if (!answer.ok) throw new Error(answer.status === 401 ? "the session has ended" : `the server answers ${answer.status}`);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  let isWhole = true;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    for (const open of part.querySelectorAll("details[id][open]")) page.getElementById(open.id)?.setAttribute("open", "");
    if (fresh.isEqualNode(part)) continue;
    if (isInUse(part)) isWhole = false;
    else part.replaceWith(fresh);
  }
  document.title = page.title;
  if (isWhole) asOf.textContent = page.getElementById("status").textContent;
  roundsMissed = isWhole ? 0 : roundsMissed + 1;
  if (roundsMissed * SECONDS >= 60) throw new Error("a part waits while it has the focus or a selection");
}

async function keepLive() {
  if (!document.hidden && pause.ariaPressed !== "true") {
    try {
      await renew();
      stale.textContent = "";
    } catch (error) {
      // A screen on a wall must not go on showing good news.
      const cause = error.name === "Error" ? error.message : "the server cannot be reached";
      const warning = `This page is out of date: ${cause}. ${asOf.textContent}.`;
      if (stale.textContent !== warning) stale.textContent = warning;
    }
  }
  setTimeout(keepLive, SECONDS * 1000);
}

pause.hidden = false;
pause.addEventListener("click", () => (pause.ariaPressed = String(pause.ariaPressed !== "true")));
setTimeout(keepLive, SECONDS * 1000);
