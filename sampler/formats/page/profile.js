// The profile's functions, samples and labels, as the other scripts use them.

const [APPLICATION, PACKAGE, OTHER, NATIVE, COLLECTOR] = [0, 1, 3, 4, 5]; // categories

/** A short name for a text, which is the same in every profile. It has 53 bits, so two never share one in practice. */
function digestOf(text) {
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ (low >>> 13), 0x85ebca6b) + at;
  }
  return ((high >>> 11) * 2 ** 32 + (low >>> 0)).toString(36);
}

const functions = data.functions.map(([name, file, category, short, place, library]) => ({
  key: `${data.strings[name]}\n${data.strings[file]}`, // an index would mean another function in the next profile
  name: data.strings[name],
  shortName: short ?? data.strings[name],
  file: data.strings[file],
  place,
  category,
  library: isHolders ? null : library, // null unless it is a library's Python
}));
const idByKey = new Map(functions.map(({ key }, id) => [key, id]));
const isLibrary = (id) => Boolean(functions[id]?.library);
const isForeign = (id) => isLibrary(id) || functions[id].category === NATIVE;
const hasLibraries = functions.some(({ library }) => library);
const stackCount = data.callers.length;

const samples = { weight: data.weights, change: data.change, variance: data.variance };
const grandTotal = data.weights.reduce((sum, weight) => sum + weight, 0);
const labelSets = data.labelSets.map((strings) => {
  const labels = new Map();
  for (let at = 0; at < strings.length; at += 2) labels.set(data.strings[strings[at]], data.strings[strings[at + 1]]);
  return labels;
});

const [WAITS_FOR, WORK, TRACE] = ["waits_for", "work", "trace_id"];
const idleSets = new Set(data.idle);
const idleTotal = data.weights.reduce((sum, weight, sample) => (idleSets.has(data.labels[sample]) ? sum + weight : sum), 0);
const isAllIdle = idleTotal > 0 && idleTotal === grandTotal;
