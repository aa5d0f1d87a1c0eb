// Finds the words that changed between removed and added lines.
const COMPARED_WORDS = 250_000; // Both are products of two passages' lengths.
const PAIRED_LINES = 400;
const LEAST_KEPT = 1 / 3; // With less in common, marks would only be noise.

const wordsOf = (line) => line.text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}_]+|\s+|./gsu) ?? [];
const lettersIn = (words) => words.join("").replace(/\s/g, "").length;

// For each of two lists, which of its items belong to their longest common subsequence.
function commonItems(ours, theirs) {
  const longest = Array.from({ length: ours.length + 1 }, () => new Uint32Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      longest[i][j] = ours[i] === theirs[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  const common = [new Set(), new Set()];
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    if (ours[i] === theirs[j]) [i++, j++].forEach((at, side) => common[side].add(at));
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return common;
}

// `shares` says how much of each passage is kept. `mark` gives each line its `pieces`, as [text, whether it changed].
function compareWords(...passages) {
  const sides = passages.map((lines) => lines.flatMap((line) => wordsOf(line).map((word) => ({ line, word }))));
  const [ours, theirs] = sides.map((side) => side.map((each) => each.word));
  let head = 0, tail = 0;
  const shorter = Math.min(ours.length, theirs.length);
  while (head < shorter && ours[head] === theirs[head]) head++;
  while (head + tail < shorter && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const middles = [ours, theirs].map((words) => words.slice(head, words.length - tail));
  const common = middles[0].length * middles[1].length > COMPARED_WORDS ? [new Set(), new Set()] : commonItems(...middles);
  const isKept = (side, at) => at < head || at >= sides[side].length - tail || common[side].has(at - head);
  const kept = lettersIn(ours.filter((_, at) => isKept(0, at)));
  const mark = () => sides.forEach((words, side) => words.forEach(({ line, word }, at) => {
    const isChanged = !isKept(side, at), last = (line.pieces ??= []).at(-1);
    if (last?.[1] === isChanged) last[0] += word;
    else line.pieces.push([word, isChanged]);
  }));
  return { shares: [ours, theirs].map((words) => (lettersIn(words) ? kept / lettersIn(words) : 1)), mark };
}

// A passage may have been wrapped anew, so it is compared whole. If it has mostly changed, its most alike lines are.
function markWords(removed, added) {
  const whole = compareWords(removed, added), isOneLine = removed.length * added.length === 1;
  if ((isOneLine ? Math.max : Math.min)(...whole.shares) >= (isOneLine ? LEAST_KEPT : 2 * LEAST_KEPT)) return whole.mark();
  if (removed.length * added.length > PAIRED_LINES) return;
  const pairs = removed.flatMap((old) => added.map((now) => ({ old, now, ...compareWords([old], [now]) })));
  for (const { old, now, shares, mark } of pairs.sort((one, other) => Math.min(...other.shares) - Math.min(...one.shares))) {
    if (Math.min(...shares) >= LEAST_KEPT && !old.pieces && !now.pieces) mark();
  }
}
