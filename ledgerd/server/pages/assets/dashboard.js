"use strict";
const REFRESH_MS = 1500;
const live = document.getElementById("live");
let drawn = document.querySelector("main").innerHTML;

function say(text) {
  if (live.textContent !== text) live.textContent = text;
  live.classList.toggle("trouble", text !== "Live");
}

async function refresh() {
  const answer = await fetch(location.href);
  if (!answer.ok) return say(answer.status === 401 ? "This visit has ended. Run trialctl open again." : "Not live");
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  say("Live");
  // Someone may be copying a command, and the focus must stay on its link.
  if (fresh.innerHTML === drawn || !getSelection().isCollapsed) return;
  const focused = document.activeElement.closest("main a")?.href;
  drawn = fresh.innerHTML;
  document.querySelector("main").replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function keepFresh() {
  if (!document.hidden) await refresh().catch(() => say("The daemon does not answer"));
  setTimeout(keepFresh, REFRESH_MS);
}
setTimeout(keepFresh, REFRESH_MS);
