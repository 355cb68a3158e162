// Renders the page from the state, and wires up its controls.

/** Wraps a function so that it runs again only when an argument differs from the last call's. */
function memoized(compute) {
  let last = null;
  let result;
  return (...given) => {
    if (!last || given.some((each, at) => each !== last[at])) result = compute(...given);
    last = given;
    return result;
  };
}

const shapeOf = memoized(stacksOf);
const selectionOf = memoized(select);
const treeOf = memoized((selection, inverted, opened) => new Tree(selection, inverted, opened));
const neighboursIn = memoized(neighboursOf);
const splitsOf = memoized(splitsIn);
const searchOf = memoized(search);
const valuesOf = memoized(sumsByValue);
const barsOf = memoized((selection) => timeline.count(selection));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function showSelection({ whole, idle, withoutIdle }) {
  const chip = (text, onclick) => button(text, onclick, { ariaPressed: true, title: `Remove ${text}` }, `× ${elided(text, 100)}`);
  const chips = [...state.filters].map(([key, value]) => chip(value === NO_LABEL ? `no ${key}` : `${key}=${value}`, () => toggleFilter(key, value)));
  if (state.range) chips.push(chip(`${state.range.map((time, at) => (time ?? [timeline.start, timeline.end][at]).toFixed(2)).join(" to ")} s`, () => change({ range: null })));
  refill(byId("filters"), chips);
  const share = chips.length ? `, ${percent(whole.weight, grandTotal - (withoutIdle ? idleTotal : 0))} of all${withoutIdle ? " but idle" : ""}` : "";
  byId("share").textContent = isDiff ? describeChange(whole) : amount(whole.weight) + share;
  const idleTime = `${amount(idle)} (${percent(idle, whole.weight + (withoutIdle ? idle : 0))})`;
  const note = withoutIdle ? `${idleTime} of waiting for work is set aside.` : `${idleTime} of this is waiting for work.`;
  byId("idleness").textContent = isAllIdle ? "Every thread was waiting for work, so this shows where they idle." : idle ? note : "";
  byId("idle").hidden = !idle || isAllIdle || state.filters.has(WAITS_FOR);
  byId("idle").ariaPressed = state.idle;
}

/** Says why no sample is in view. */
function emptiness({ idle }) {
  const [trace, [from, to]] = [state.filters.get(TRACE), state.range ?? []];
  const showAll = (text) => notice(text, "Show everything", () => showOnly(new Map()));
  if (!grandTotal) return element("p", { className: "notice" }, "There are no samples here.");
  if (idle) return notice("All of this was waiting for work, which is set aside.", "Show it", () => byId("idle").click());
  if (trace && isDiff) return showAll("A comparison has no trace ids, as no request is on both sides.");
  if (trace && !labelSets.some((labels) => labels.get(TRACE) === trace)) {
    return showAll(`No sample has the trace id ${trace}. A short request can fall between ticks.`);
  }
  return showAll((from ?? -Infinity) >= (to ?? Infinity) ? "The range ends before it begins." : "No sample passes these filters.");
}

function render() {
  document.documentElement.dataset.theme = state.theme ?? (prefersDark.matches ? "dark" : "light");
  const selection = selectionOf(shapeOf(state.folded), state.filters, state.range, hidesIdle(state));
  const found = searchOf(state.search, selection);
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("invert").ariaPressed = state.inverted;
  byId("fold").ariaPressed = state.folded;
  byId("libraries").ariaPressed = !state.libraries;
  byId("matched").textContent = !found ? "" : `Matched: ${isDiff ? describeChange(found.sum) : percent(found.sum.weight, selection.whole.weight)}`;
  showSelection(selection);
  showLegend();
  showLabels(valuesOf(selection));
  showFunctions(selection, found?.matches);
  showDetails(selection, chosenId() === undefined ? null : neighboursIn(chosenId(), selection));
  if (data.waits) showSplits(splitsOf(selection), selection);
  byId("results").hidden = !selection.whole.weight;
  refill(byId("empty"), selection.whole.weight ? [] : [emptiness(selection)]);
  if (data.timeline) timeline.show(barsOf(selection, innerWidth));
  if (memory.history) memory.draw();
  flame.show(treeOf(selection, state.inverted, state.libraries ? null : state.opened), state.zoom, found?.matches);
}

function showTitle() {
  const sizes = { inuse_space: "Live memory", peak_space: "Memory at the peak", held_space: "Held memory" };
  const kind = { cpu: "CPU time", wall: "Wall time", ...sizes, __proto__: null }[data.type] ?? data.type;
  const over = data.duration && !isDiff && !data.isMoment && `over ${amount(data.duration, "nanoseconds")}`;
  const when = [over, data.started && `${data.isMoment ? "at" : "from"} ${data.started}`].filter(Boolean);
  byId("title").append(isDiff ? `${kind}, before and after` : kind, ...when.flatMap((text) => [" ", element("span", { className: "line" }, text)]));
  document.title = `${byId("title").textContent} · stillframe`;
  byId("comments").append(...data.comments.map((comment) => element("li", {}, comment)));
  byId("caveats").append(...(data.caveats ?? []).map((caveat) => element("li", {}, caveat)));
  byId("about").open = isDiff; // a diff's comments say what was compared, and on which scale
}

const SHORTCUTS = new Map([
  ["/", () => byId("search").select()],
  ["f", () => byId("find").select()],
  ["g", () => flame.canvas.focus()],
  ["i", () => byId("invert").click()],
  ["l", () => byId("libraries").hidden || byId("libraries").click()],
  ["n", () => byId("fold").hidden || byId("fold").click()],
  ["w", () => byId("idle").hidden || byId("idle").click()],
  ["t", () => byId("theme").click()],
]);

byId("search").oninput = ({ target }) => followTrace(target) || change({ search: target.value }, target);
byId("find").oninput = ({ target }) => followTrace(target) || render();
byId("invert").onclick = () => change({ inverted: !state.inverted, zoom: [] });
byId("libraries").hidden = !hasLibraries;
byId("libraries").onclick = () => change({ libraries: !state.libraries, opened: [], zoom: [] });
byId("fold").hidden = data.noPython === null;
byId("fold").onclick = () => {
  const gone = functions.filter(({ category }) => category === NATIVE).map(({ key }) => key);
  const digests = new Set(gone.map(digestOf));
  change({ folded: !state.folded, zoom: state.zoom.filter((step) => !digests.has(step)), chosen: gone.includes(state.chosen) ? null : state.chosen });
};
byId("idle").onclick = () => change({ idle: !state.idle, zoom: [] });
byId("theme").onclick = () => change({ theme: isDark() ? "light" : "dark" });
byId("reset").onclick = () => {
  byId("find").value = "";
  showOnly(new Map());
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.altKey || event.ctrlKey || event.metaKey || !SHORTCUTS.has(event.key)) return;
  event.preventDefault();
  SHORTCUTS.get(event.key)();
});
addEventListener("popstate", (event) => steps.follow(event));
prefersDark.onchange = window.onresize = byId("about").ontoggle = render;

showTitle();
flame.listen();
if (data.timeline) timeline.listen();
memory.listen();
render();
