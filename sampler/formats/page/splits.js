// In a wall profile, a bar for each endpoint and for each of the slowest requests, split by what its time went into.

// Each has a colour in the style sheet.
const STATES = {
  cpu: "running",
  collector: "collecting garbage",
  gil: "waiting for the GIL",
  cpu_wait: "waiting for a CPU",
  blocked: "blocked",
  suspended: "suspended",
  unknown: "unknown",
};
const COLLECTING = 0; // the number of that cause
const SPLITS_AT_FIRST = 4;
const [SEGMENTS, LEAST_SEGMENT] = [12, 0.005];
const [WORDED, LEAST_WORDED] = [2, 0.05];
const NEARLY_ALL = 0.9;
const ID_ROOM = 9; // enough of a trace id to tell it from the others
const shownSplits = new Map();

const causeOf = (set) => data.waits.causes[data.waits.numbers[set]];

/** A group's time by cause. A task's wait for a thread or a task counts only as far as their own samples do not. */
function partsOf(sets, { byLabelSet, collecting }) {
  const times = new Map();
  const add = (cause, time) => times.set(cause, (times.get(cause) ?? 0) + time);
  const [waited, worked] = [{ thread: 0, task: 0 }, { thread: 0, task: 0 }];
  for (const set of sets) {
    const [cause, time] = [causeOf(set), byLabelSet.weight[set]];
    const collected = cause.state === "cpu" ? collecting[set] : 0;
    add(cause, time - collected);
    if (collected) add(data.waits.causes[COLLECTING], collected);
    if (cause.delegate) waited[cause.delegate] += time;
    if (data.waits.workers[set]) worked[data.waits.workers[set]] += time;
  }
  return [...times]
    .map(([cause, time]) => [cause, cause.delegate ? time * Math.max(1 - worked[cause.delegate] / waited[cause.delegate], 0) : time])
    .filter(([, time]) => time > 0)
    .sort((a, b) => b[1] - a[1]);
}

/** The sum of a group's parts. There may be very many groups, and few need their parts worked out for it. */
function totalOf(sets, selection) {
  if (sets.some((set) => causeOf(set).delegate)) return partsOf(sets, selection).reduce((sum, [, time]) => sum + time, 0);
  return sets.reduce((sum, set) => sum + selection.byLabelSet.weight[set], 0);
}

/** For each value of the label, the slowest first. The time without the label comes last. */
function splitsBy(key, selection) {
  const groups = new Map();
  labelSets.forEach((labels, set) => {
    if (selection.misses[set].length || !selection.byLabelSet.weight[set]) return;
    const value = labels.get(key) ?? NO_LABEL;
    groups.get(value)?.push(set) ?? groups.set(value, [set]);
  });
  const splits = [...groups].map(([value, sets]) => ({ value, sets, total: totalOf(sets, selection) }));
  return splits.sort((a, b) => (a.value === NO_LABEL) - (b.value === NO_LABEL) || b.total - a.total);
}

function splitsIn(selection) {
  const traces = labelKeys.includes(TRACE) ? splitsBy(TRACE, selection) : [];
  return { endpoints: splitsBy("endpoint", selection), traces: traces.filter(({ value }) => value !== NO_LABEL && value !== "[other]") };
}

/** Adds up the parts that differ only in their holder, which is then named if it has nearly all of the sum. */
function acrossHolders(parts) {
  const sums = new Map();
  for (const [cause, time] of parts) {
    if (!sums.has(cause.words)) sums.set(cause.words, { cause, most: time, time: 0 });
    sums.get(cause.words).time += time;
  }
  const named = ({ cause, most, time }) => [most >= NEARLY_ALL * time ? cause : { ...cause, holder: null }, time];
  return [...sums.values()].map(named).sort((a, b) => b[1] - a[1]);
}

function splitRow(key, { value, sets, total }, selection) {
  const narrow = (cause) => () => {
    const wanted = [[key, value], ...cause.filters].filter(([name]) => labelKeys.includes(name));
    const isNeeded = ([name, text]) => text !== NO_LABEL || name === key || cause.state === "unknown";
    change({ filters: new Map([...state.filters, ...wanted.filter(isNeeded)]), search: cause.state === "collector" ? "[garbage collection]" : state.search });
  };
  const parts = partsOf(sets, selection);
  const main = parts.filter(([, time]) => time >= LEAST_SEGMENT * total).slice(0, SEGMENTS);
  const inWords = ([cause, time]) => `${Math.round((100 * time) / total)}% ${cause.words}${cause.holder ? ` that ${cause.holder} holds` : ""}`;
  const order = Object.keys(STATES);
  const segments = [...main].sort((a, b) => order.indexOf(a[0].state) - order.indexOf(b[0].state)).map((part) => {
    const title = `${inWords(part)}: ${amount(part[1])}`;
    const segment = button(`${value} ${part[0].filters}`, narrow(part[0]), { className: `state-${part[0].state}`, title, ariaLabel: title });
    segment.style.width = percent(part[1], total);
    return segment;
  });
  const words = acrossHolders(parts).filter(([, time], at) => !at || time >= LEAST_WORDED * total).slice(0, WORDED).flatMap((part) => [element("span", {}, swatch(`state-${part[0].state}`), inWords(part)), " "]);
  const text = value !== NO_LABEL ? value : labelKeys.includes(key) ? `(no ${key})` : "All threads";
  const shown = key === TRACE && text.length > ID_ROOM ? `${text.slice(0, ID_ROOM - 1)}…` : elided(text);
  const properties = { title: text, ariaPressed: state.filters.get(key) === value, disabled: !labelKeys.includes(key) };
  const name = button(`${value}`, () => toggleFilter(key, value), properties, ...breakable(shown));
  const endpoint = key === TRACE && sets.map((set) => labelSets[set].get("endpoint")).find((each) => each && each !== "[unrouted]");
  const title = element("div", { className: "whose" }, element("span", {}, name, " ", endpoint ? faint(...breakable(elided(endpoint))) : ""), element("strong", {}, amount(total)));
  return element("li", {}, title, element("div", { className: "bar" }, ...segments), element("div", { className: "words" }, ...words));
}

function showSplitList(id, key, splits, selection) {
  const limit = shownSplits.get(id) ?? SPLITS_AT_FIRST;
  const more = () => {
    shownSplits.set(id, limit + 20);
    render();
  };
  const rest = splits.length > limit ? [button(id, more, { className: "more faint" }, `${(splits.length - limit).toLocaleString("en")} more`)] : [];
  byId(id).hidden = !splits.length;
  refill(byId(id).lastElementChild, [element("ol", {}, ...splits.slice(0, limit).map((split) => splitRow(key, split, selection))), ...rest]);
}

function showSplits({ endpoints, traces }, selection) {
  byId("splits").hidden = !endpoints.length;
  showSplitList("endpoints", "endpoint", endpoints, selection);
  showSplitList("requests", TRACE, traces, selection);
}
