function show(page) {
  patch(document.querySelector("main"), new DOMParser().parseFromString(page, "text/html").querySelector("main"));
}

const askNow = followDaemon(() => location.href, show);

const searchForm = document.querySelector("form[role=search]");
searchForm?.addEventListener("submit", (event) => event.preventDefault());
searchForm?.addEventListener("input", () => {
  const query = new URLSearchParams([...new FormData(searchForm)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  askNow();
});
