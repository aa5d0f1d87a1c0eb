// One rater's answers: those that the store has acknowledged, the changes that it has not, and those in conflict.
const RETRY_MS = 3000;
const POLL_MS = 120_000; // It brings news, and keeps a local daemon from exiting,
const ABANDONED_MS = 4 * 3600_000; // but not for a tab that has been forgotten.

class Draft {
  pending = new Map();
  offers = []; // Answers that differ from the saved ones, each with its source.
  seen = new Map(); // What the rater found on this screen, or has put there. Nothing else is replaced unasked.
  problem = null;
  isDownloaded = false;
  activeMs = Date.now();

  constructor(rater, onChange) {
    Object.assign(this, { rater, onChange, storage: storageOf(rater), store: visit ? new DaemonStore() : new BrowserStore(rater) });
    this.backup = `${this.storage}unsent/${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
    this.#take(this.store.draft);
    this.#recover();
  }

  get isClosed() {
    return this.problem instanceof NoLongerAccepted;
  }

  get conflicts() {
    const rivals = this.rivals.filter(([key]) => !this.pending.has(key)).map(([key, value]) => ({ key, value, source: "an earlier link" }));
    return [...this.offers, ...rivals].filter(({ key, value }) => value !== this.value(key));
  }

  value(key) {
    return this.pending.has(key) ? this.pending.get(key).value : (this.saved[key] ?? null);
  }

  answer(key) {
    return isAllowed(key, this.value(key)) ? this.value(key) : null;
  }

  look(shown) {
    this.seen = new Map(shown.map((key) => [key, this.value(key)]));
    this.activeMs = Date.now();
  }

  set(key, value) {
    this.offers = this.offers.filter((each) => each.key !== key || each.source !== "this tab");
    this.#queue(key, value, this.seen.has(key) ? this.seen.get(key) : this.value(key));
    this.save();
  }

  // Fills the gaps, and gives their number. Where there is another answer, the rater is asked.
  merge(answers, source) {
    const isGap = ([key]) => this.value(key) === null, gaps = answers.filter(isGap);
    for (const [key, value] of answers.filter((each) => !isGap(each))) this.offers.push({ key, value, source });
    for (const [key, value] of gaps) this.#queue(key, value, null);
    return gaps.length;
  }

  // Each conflict has the `current` answer that the rater was shown beside it.
  settle(conflicts, useOffer) {
    const settled = new Set(conflicts.map(({ key, value }) => `${key} ${value}`));
    this.offers = this.offers.filter(({ key, value }) => !settled.has(`${key} ${value}`));
    for (const { key, value, current } of conflicts) this.#queue(key, useOffer ? value : current, current);
    this.save();
  }

  save() {
    this.#backUp();
    this.sync();
    this.onChange();
  }

  async sync() {
    if (this.isSyncing || this.isClosed) return;
    const sent = [...this.pending.values()];
    clearTimeout(this.timer);
    this.isSyncing = true;
    try {
      this.#acknowledge(sent, await this.store.apply(sent));
      this.problem = null;
    } catch (problem) {
      this.problem = problem;
    }
    this.isSyncing = false;
    this.#backUp();
    if (this.pending.size && !this.problem) this.sync();
    else if (this.pending.size || Date.now() - this.activeMs < ABANDONED_MS) {
      this.timer = setTimeout(() => this.sync(), this.problem ? RETRY_MS : POLL_MS);
    }
    this.onChange();
  }

  #take({ answers, rivals = [] }) {
    Object.assign(this, { saved: { ...answers }, rivals });
  }

  // An earlier change may have arrived though its receipt did not, so all that it could replace stays listed.
  #queue(key, value, seen) {
    this.pending.set(key, { key, value, replaces: [...new Set([...(this.pending.get(key)?.replaces ?? []), seen])] });
    if (this.seen.has(key)) this.seen.set(key, value);
    Object.assign(this, { isDownloaded: false, activeMs: Date.now() });
  }

  #acknowledge(sent, receipt) {
    const refused = new Set(receipt.refused);
    for (const change of sent) {
      const { key, value } = change, isLatest = this.pending.get(key) === change;
      if (isLatest) this.pending.delete(key);
      if (!refused.has(key)) {
        put(this.saved, change);
        this.rivals = this.rivals.filter(([other]) => other !== key);
      } else if (isLatest) this.offers.push({ key, value, source: "this tab" });
    }
    if (receipt.draft) this.#take(receipt.draft);
  }

  #backUp() {
    const distinct = new Map(this.offers.map((each) => [`${each.key} ${each.value}`, each]));
    this.offers = [...distinct.values()].filter(({ key, value }) => value !== this.value(key));
    const unsent = { pending: [...this.pending.values()], offers: this.offers };
    return store(this.backup, unsent.pending.length || unsent.offers.length ? unsent : null);
  }

  // Takes over what other tabs, and pages of earlier releases, left in this browser.
  #recover() {
    for (const [name, left] of storedUnder(`${this.storage}unsent/`)) {
      this.offers.push(...(left?.offers ?? []));
      for (const change of left?.pending ?? []) {
        if (this.pending.has(change.key)) this.offers.push({ ...change, source: "another tab" });
        else this.pending.set(change.key, change);
      }
      if (this.#backUp()) store(name, null);
    }
    for (const [name, work] of storedUnder(EARLIER_STORAGE)) {
      const mark = `${this.storage}taken/${name}`, text = JSON.stringify([work?.answers, work?.kind, work?.blind]);
      if (!work?.rater || raterKey(work.rater) !== raterKey(this.rater) || (visit && !work.unsent) || stored(mark) === text) continue;
      this.merge(allowedAmong(Object.entries({ ...work.answers, kind: work.kind, blind: work.blind })), "an earlier page");
      if (this.#backUp()) store(mark, text);
    }
  }
}

const allowedAmong = (answers) => answers.filter(([key, value]) => value !== null && isAllowed(key, String(value))).map(([key, value]) => [key, String(value)]);
