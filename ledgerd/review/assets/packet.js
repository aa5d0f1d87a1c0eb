// What the page was given. A screen is an output with its slots, and a slot is one question about it or one of its items.
const $ = (id) => document.getElementById(id);
const { packet, asked, keys, statement, visit } = JSON.parse($("data").textContent);
const questions = new Map(packet.questions.map((each) => [each.name, each]));
const adjudication = Boolean(packet.disputes);
const slotsOf = (id) => (asked[id] ?? []).map((name) => ({ id, name, key: `${id} ${name}` }));
const screens = packet.outputs
  .map((output) => ({ output, slots: [output, ...(output.items ?? [])].flatMap((each) => slotsOf(each.id)) }))
  .filter((screen) => screen.slots.length);

function isAllowed(key, value) {
  const [id, name] = key.split(" ");
  if (Object.hasOwn(statement, key)) return statement[key].includes(value);
  return value !== null && Object.hasOwn(asked, id) && asked[id].includes(name) && Object.hasOwn(keys[name], value);
}

function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}
