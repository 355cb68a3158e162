// Sums over the samples that the view selects. Stacks form a tree in which a caller has a lower number.

/**
 * The tree of stacks. When native frames are folded, each stack keeps its number but skips its native callers, and
 * `homeOf` moves the samples of a native frame to its Python caller. One with no such caller becomes `[native]`.
 * `hostOf` gives the innermost frame that is the application's or the collector's.
 */
function stacksOf(folded) {
  const [callerOf, placeOf, functionOf, homeOf, hostOf, keptOf, firstCallee, nextSibling] = Array.from({ length: 8 }, () => new Int32Array(stackCount));
  const isCollecting = new Uint8Array(stackCount);
  for (let stack = 1; stack < stackCount; stack++) {
    const caller = (callerOf[stack] = keptOf[stack - data.callers[stack]]);
    const isFolded = folded && functions[data.locations[data.places[stack]][0]].category === NATIVE;
    keptOf[stack] = isFolded ? caller : stack;
    homeOf[stack] = isFolded && functions[functionOf[caller]].category !== OTHER ? caller : stack;
    placeOf[stack] = isFolded ? data.noPython : data.places[stack];
    functionOf[stack] = data.locations[placeOf[stack]][0];
    const { category } = functions[functionOf[stack]];
    hostOf[stack] = category === APPLICATION || category === COLLECTOR ? stack : hostOf[caller];
    isCollecting[stack] = category === COLLECTOR || isCollecting[caller];
    nextSibling[stack] = firstCallee[caller];
    firstCallee[caller] = stack;
  }

  /** Marks each stack whose key none of its callers has. Totals use this to count recursion once. */
  function outermost(keyOf, keyCount) {
    const marks = new Uint8Array(stackCount);
    const open = new Int32Array(keyCount);
    for (let stack = firstCallee[0]; stack; ) {
      marks[stack] = open[keyOf[stack]]++ === 0;
      let next = firstCallee[stack];
      for (; !next && stack; stack = callerOf[stack]) {
        open[keyOf[stack]]--;
        next = nextSibling[stack];
      }
      stack = next;
    }
    return marks;
  }
  const opensFunction = outermost(functionOf, functions.length);
  const opensLine = outermost(placeOf, data.locations.length);
  return { callerOf, placeOf, functionOf, homeOf, hostOf, isCollecting, firstCallee, nextSibling, outermost, opensFunction, opensLine };
}

/** An array of weights. In a diff each weight is the mean of both sides, and comes with a change and a variance. */
class Sums {
  constructor(length) {
    this.weight = new Float64Array(length);
    this.change = new Float64Array(isDiff ? length : 0);
    this.variance = new Float64Array(isDiff ? length : 0);
  }

  add(at, source, from, share = 1) {
    this.weight[at] += share * source.weight[from];
    if (!isDiff) return;
    this.change[at] += source.change[from];
    this.variance[at] += source.variance[from];
  }

  at(index) {
    return isDiff ? { weight: this.weight[index], change: this.change[index], variance: this.variance[index] } : emptySum(this.weight[index]);
  }
}

const emptySum = (weight = 0) => ({ weight, change: 0, variance: 0 });

function addTo(sum, source, from) {
  sum.weight += source.weight[from];
  if (!isDiff) return;
  sum.change += source.change[from];
  sum.variance += source.variance[from];
}

/** Idle time is set aside unless the view asks for it, or there is nothing else to show. */
const hidesIdle = ({ idle, filters }) => idleTotal > 0 && !isAllIdle && !idle && filters.get(WAITS_FOR) !== WORK;

/** A sample's start and end in seconds. A parked thread's sample lasts for several ticks; any other is an instant. */
function intervalOf(sample) {
  const { first, times, lengths } = data.timeline;
  const start = times[sample - first] / 1e6;
  return [start, start + (lengths[sample - first] + 1) / 1e6];
}

function shareInRange(sample, range) {
  if (sample < data.timeline.first) return 0;
  const [start, end] = intervalOf(sample);
  return Math.max(Math.min(end, range[1] ?? Infinity) - Math.max(start, range[0] ?? -Infinity), 0) / (end - start);
}

/**
 * All sums for the samples in view. `misses` has, for each label set, the filters that it fails. Setting idle time aside
 * counts as a filter on `waits_for`, so the label panel still offers `work`.
 */
function select(stacks, filters, range, withoutIdle) {
  const { callerOf, placeOf, functionOf, homeOf, hostOf, isCollecting, opensFunction, opensLine } = stacks;
  const wanted = [...filters];
  const misses = labelSets.map((labels) => wanted.filter(([key, value]) => (labels.get(key) ?? NO_LABEL) !== value));
  const idleInView = [...idleSets].filter((set) => !misses[set].length);
  if (withoutIdle && !filters.has(WAITS_FOR)) for (const set of idleSets) misses[set].push([WAITS_FOR]);
  const self = new Sums(stackCount);
  const byLabelSet = new Sums(labelSets.length);
  const collecting = new Float64Array(labelSets.length);
  for (let sample = 0; sample < data.stacks.length; sample++) {
    const share = range ? shareInRange(sample, range) : 1;
    byLabelSet.add(data.labels[sample], samples, sample, share);
    if (isCollecting[data.stacks[sample]]) collecting[data.labels[sample]] += share * data.weights[sample];
    if (!misses[data.labels[sample]].length) self.add(homeOf[data.stacks[sample]], samples, sample, share);
  }
  const total = new Sums(stackCount);
  const sumsOf = (length) => ({ self: new Sums(length), total: new Sums(length) });
  const byFunction = sumsOf(functions.length);
  const byLine = sumsOf(data.locations.length);
  const byHost = new Sums(data.locations.length); // self time by line, where a library's counts as its host's
  for (let stack = stackCount - 1; stack >= 0; stack--) {
    total.add(stack, self, stack);
    if (!total.weight[stack]) continue;
    if (stack) total.add(callerOf[stack], total, stack);
    byFunction.self.add(functionOf[stack], self, stack);
    byLine.self.add(placeOf[stack], self, stack);
    byHost.add(placeOf[(isForeign(functionOf[stack]) && hostOf[stack]) || stack], self, stack);
    if (opensFunction[stack]) byFunction.total.add(functionOf[stack], total, stack);
    if (opensLine[stack]) byLine.total.add(placeOf[stack], total, stack);
  }
  byFunction.total.add(0, self, 0);
  const idle = idleInView.reduce((sum, set) => sum + byLabelSet.weight[set], 0);
  return { stacks, misses, withoutIdle, idle, self, total, byLabelSet, collecting, byFunction, byLine, byHost, whole: total.at(0) };
}

/** The lines that call a function, the functions that it calls and, for a library's, the lines it is under. */
function neighboursOf(id, { stacks, total }) {
  const { callerOf, placeOf, functionOf, hostOf, outermost } = stacks;
  const sumsBy = (keyAt, length) => {
    const keyOf = callerOf.map((caller, stack) => keyAt(stack, caller)); // 0 for a stack that is no such call
    const [sums, isFirst] = [new Sums(length), outermost(keyOf, length)];
    keyOf.forEach((key, stack) => key && isFirst[stack] && sums.add(key, total, stack));
    return sums;
  };
  const isOwn = (stack) => functions[functionOf[stack]].category === APPLICATION;
  return {
    callers: sumsBy((stack, caller) => (functionOf[stack] === id ? placeOf[caller] : 0), data.locations.length),
    callees: sumsBy((stack, caller) => (caller && functionOf[caller] === id ? functionOf[stack] : 0), functions.length),
    hosts: sumsBy((stack) => (functionOf[stack] === id && isForeign(id) && isOwn(hostOf[stack]) ? placeOf[hostOf[stack]] : 0), data.locations.length),
  };
}

/** Finds the functions whose name or file contains the text, and sums the samples that pass through any of them. */
function search(text, selection) {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return null;
  const matches = functions.map(({ name, file }) => name.toLowerCase().includes(wanted) || file.toLowerCase().includes(wanted));
  const { callerOf, functionOf } = selection.stacks;
  const covered = new Uint8Array(stackCount);
  const sum = emptySum();
  for (let stack = 1; stack < stackCount; stack++) {
    covered[stack] = covered[callerOf[stack]] || matches[functionOf[stack]];
    if (covered[stack]) addTo(sum, selection.self, stack);
  }
  return { matches, sum };
}
