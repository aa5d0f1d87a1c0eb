// Keeps asking the daemon for `address()`, hands each answer to `onAnswer`, and says in #live whether that works.
// `onAnswer` gives other words than "Live" if it could not bring the page up to date. This gives a function that asks at once.
function followDaemon(address, onAnswer) {
  const EVERY_MS = 1500;
  const HIDDEN_EVERY_MS = 10_000;
  const SILENCE_MS = 4000;
  const GIVE_UP_MS = 20_000;
  const live = document.getElementById("live");
  let updated = new Date();
  let asking = new AbortController();
  let timers = [];

  function say(text, isTrouble) {
    if (live.textContent !== text) live.textContent = text;
    live.classList.toggle("trouble", isTrouble);
  }

  function sayStale(reason) {
    const isToday = updated.toDateString() === new Date().toDateString();
    say(`Not live: ${reason}. Last updated ${isToday ? updated.toLocaleTimeString() : updated.toLocaleString()}.`, true);
  }

  // The reload drops what scripts still hold, and shows the daemon's own advice.
  function end() {
    document.title = "ledgerd";
    document.body.replaceChildren("This visit has ended.");
    location.reload();
  }

  async function ask() {
    asking.abort();
    timers.forEach(clearTimeout);
    const own = (asking = new AbortController());
    // A hidden tab only checks that it is still let in, which keeps neither its visit nor an idle daemon alive.
    const isHidden = document.hidden;
    if (isHidden) say("Paused", false);
    timers = [setTimeout(() => sayStale("the daemon does not answer"), SILENCE_MS), setTimeout(ask, GIVE_UP_MS)];
    try {
      const answer = await fetch(isHidden ? `${live.dataset.root}visit` : address(), { signal: own.signal });
      if (answer.status === 401) return end();
      const text = await answer.text();
      if (own !== asking) return;
      if (!answer.ok) sayStale(`the daemon answers with error ${answer.status}`);
      else if (!isHidden) {
        const words = onAnswer(text) ?? "Live";
        if (words === "Live") updated = new Date();
        say(words, false);
      }
    } catch {
      if (own !== asking) return;
      sayStale("the daemon does not answer");
    }
    timers.forEach(clearTimeout);
    timers = [setTimeout(ask, isHidden ? HIDDEN_EVERY_MS : EVERY_MS)];
  }

  document.addEventListener("visibilitychange", ask);
  say(document.hidden ? "Paused" : "Live", false);
  timers = [setTimeout(ask, EVERY_MS)];
  return ask;
}
