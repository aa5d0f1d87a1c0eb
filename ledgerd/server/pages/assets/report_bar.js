// A report is too large to fetch at every update. It is loaded again only for new results, and when that disturbs nobody.
{
  const QUIET_MS = 5000;
  const LEAST_AGE_MS = 20_000;
  const AGE_PER_LOAD = 10; // So that following a run takes at most a tenth of the daemon's time.
  const bar = document.getElementById("report-bar");
  const newer = document.getElementById("newer-results");
  const loadMs = performance.now();
  const loaded = Date.now();
  const touched = new Set(); // What the reader has unfolded or scrolled, which a reload would undo.
  let lastInput = 0;
  let isReloading = false;

  function isReading() {
    const isChanged = (each) => each?.isConnected && (each.open || each.scrollTop > 0);
    return (
      Date.now() - lastInput < QUIET_MS ||
      document.querySelector("dialog[open], input[type=search]:focus") ||
      !getSelection().isCollapsed ||
      [...touched].some(isChanged)
    );
  }

  function reload() {
    isReloading = true;
    newer.textContent = "Loading newer results…";
    location.reload();
  }

  for (const type of ["pointerdown", "keydown", "wheel", "touchmove"]) {
    addEventListener(type, () => (lastInput = Date.now()), { capture: true, passive: true });
  }
  addEventListener("click", (event) => touched.add(event.target.closest("summary")?.parentElement), true);
  addEventListener("scroll", (event) => touched.add(event.target), true);
  newer.addEventListener("click", reload);

  followDaemon(
    () => bar.dataset.progress,
    (text) => {
      const progress = JSON.parse(text);
      const shown = document.getElementById("report-progress");
      if (shown.textContent !== progress.text) shown.textContent = progress.text;
      newer.hidden = progress.results === bar.dataset.results;
      const leastAgeMs = progress.running ? Math.max(LEAST_AGE_MS, AGE_PER_LOAD * loadMs) : 0;
      if (newer.hidden) return "Live";
      if (!isReloading && Date.now() - loaded >= leastAgeMs && !isReading()) reload();
      return `As of ${new Date(loaded).toLocaleTimeString()}`;
    },
  );
}
