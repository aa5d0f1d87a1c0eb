// Where a draft is saved. `apply` takes changes, and gives the keys that it refused and, if it has news, the whole draft.
const STORAGE = `drafts/${packet.digest}/${adjudication}/`;
const EARLIER_STORAGE = `labels/${packet.digest}/${adjudication}/`; // Of earlier releases, by the name as it was typed.
const TIMEOUT_MS = 8000;

// Some browsers refuse storage to a local file.
const stored = (name) => attempt(() => JSON.parse(localStorage.getItem(name)));
const store = (name, value) =>
  attempt(() => (value === null ? localStorage.removeItem(name) : localStorage.setItem(name, JSON.stringify(value))) ?? true);
const storedUnder = (prefix) =>
  (attempt(() => Object.keys(localStorage)) ?? []).filter((name) => name.startsWith(prefix)).map((name) => [name, stored(name)]);
const storageOf = (rater) => `${STORAGE}${encodeURIComponent(raterKey(rater))}/`;

class NoLongerAccepted extends Error {}

function put(answers, { key, value }) {
  if (value === null) delete answers[key];
  else answers[key] = value;
}

class BrowserStore {
  constructor(rater) {
    this.name = `${storageOf(rater)}answers`;
    this.draft = stored(this.name) ?? { rater, answers: {} };
  }

  // As `Draft.apply` in drafts.py does.
  async apply(changes) {
    const found = stored(this.name), draft = found ?? structuredClone(this.draft), refused = [];
    for (const change of changes) {
      if ([...change.replaces, change.value].includes(draft.answers[change.key] ?? null)) put(draft.answers, change);
      else refused.push(change.key);
    }
    if ((changes.length || !found) && !store(this.name, draft)) throw new Error("This browser saves nothing.");
    this.draft = draft;
    return { refused, draft };
  }
}

class DaemonStore {
  draft = visit.draft;
  revision = "";

  async apply(changes) {
    const body = JSON.stringify({ changes, revision: this.revision });
    const [status, text] = await fetch("draft", { method: "PATCH", body, signal: AbortSignal.timeout(TIMEOUT_MS) })
      .then(async (answer) => [answer.status, await answer.text()])
      .catch(() => [0, "The daemon does not answer."]);
    if (status === 409) throw new NoLongerAccepted(text);
    if (status === 401) throw new Error("This visit has ended.");
    const receipt = status === 200 && attempt(() => JSON.parse(text));
    if (!receipt?.revision) throw new Error(status ? `The daemon is not saving: ${text.slice(0, 300)}` : text);
    this.revision = receipt.revision;
    return receipt;
  }
}
