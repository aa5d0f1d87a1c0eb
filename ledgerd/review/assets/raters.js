// Equal for two spellings of one rater's name. It must agree with `rater_key` in core/people.py.
function raterKey(name) {
  const [family, ...given] = name.normalize("NFKD").split(",");
  const folded = (letter) => (letter === "ı" ? letter : letter.toLowerCase().toUpperCase().toLowerCase());
  const plain = [...`${given.join(" ")} ${family}`].map(folded).join("").replace(/(?<=[a-z])[\u0300-\u036f]+/g, "");
  return plain.replace(/[^\p{L}\p{M}\p{N}]/gu, "") || (family + given.join(",")).replace(/\s/g, "");
}

// A file that is opened anew asks, since somebody else may have sat down.
function returningRater() {
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload" || performance.navigation?.type === 1;
  return isReload ? attempt(() => sessionStorage.getItem(STORAGE)) : null;
}

function askForRater(start) {
  attempt(() => sessionStorage.removeItem(STORAGE));
  const names = [...storedUnder(STORAGE), ...storedUnder(EARLIER_STORAGE)].map(([, each]) => each?.rater).filter(Boolean);
  $("known").replaceChildren(...[...new Set(names)].map((name) => new Option(name)));
  $("name").value = "";
  document.body.classList.add("vacant");
  $("welcome").onclose = () => document.body.classList.contains("vacant") && $("welcome").showModal();
  $("welcome").onsubmit = (event) => {
    const rater = $("name").value.trim().replace(/\s+/g, " ");
    event.preventDefault();
    attempt(() => sessionStorage.setItem(STORAGE, rater));
    document.body.classList.remove("vacant");
    $("welcome").close();
    start(rater);
  };
  $("welcome").showModal();
}
