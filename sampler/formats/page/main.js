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
const treeOf = memoized((selection, inverted) => new Tree(selection, inverted));
const searchOf = memoized(search);
const valuesOf = memoized(sumsByValue);
const barsOf = memoized((selection) => timeline.count(selection));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function showSelection({ whole, idle, withoutIdle }) {
  const chip = (text, onclick) => button(text, onclick, { ariaPressed: true, title: `Remove ${text}` }, `× ${text}`);
  const chips = [...state.filters].map(([key, value]) => chip(value === NO_LABEL ? `no ${key}` : `${key}=${value}`, () => toggleFilter(key, value)));
  if (state.range) chips.push(chip(`${state.range.map((time) => time.toFixed(2)).join(" to ")} s`, () => change({ range: null })));
  refill(byId("filters"), chips);
  const share = chips.length ? `, ${percent(whole.weight, grandTotal - (withoutIdle ? idleTotal : 0))} of all${withoutIdle ? " but idle" : ""}` : "";
  byId("share").textContent = isDiff ? describeChange(whole) : amount(whole.weight) + share;
  const idleTime = `${amount(idle)} (${percent(idle, whole.weight + (withoutIdle ? idle : 0))})`;
  const note = withoutIdle ? `${idleTime} of waiting for work is set aside.` : `${idleTime} of this is waiting for work.`;
  byId("idleness").textContent = isAllIdle ? "Every thread was waiting for work, so this shows where they idle." : idle ? note : "";
  byId("idle").hidden = !idle || isAllIdle || state.filters.has(WAITS_FOR);
  byId("idle").ariaPressed = state.idle;
}

function render() {
  document.documentElement.dataset.theme = state.theme ?? (prefersDark.matches ? "dark" : "light");
  const selection = selectionOf(shapeOf(state.folded), state.filters, state.range, hidesIdle(state));
  const found = searchOf(state.search, selection);
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("invert").ariaPressed = state.inverted;
  byId("fold").ariaPressed = state.folded;
  byId("matched").textContent = !found ? "" : `Matched: ${isDiff ? describeChange(found.sum) : percent(found.sum.weight, selection.whole.weight)}`;
  showSelection(selection);
  showLegend();
  showLabels(valuesOf(selection));
  showFunctions(selection, found?.matches);
  showLines(selection);
  if (data.timeline) timeline.show(barsOf(selection, innerWidth));
  if (memory.history) memory.draw();
  flame.show(treeOf(selection, state.inverted), state.zoom, found?.matches);
}

function showTitle() {
  const sizes = { inuse_space: "Live memory", peak_space: "Memory at the peak", held_space: "Held memory" };
  const kind = { cpu: "CPU time", wall: "Wall time", ...sizes, __proto__: null }[data.type] ?? data.type;
  const when = [data.duration && !isDiff && `over ${amount(data.duration, "nanoseconds")}`, data.started && `from ${data.started}`];
  const title = [isDiff ? `${kind}, before and after` : `${kind}`, ...when.filter(Boolean)].join(" ");
  byId("title").textContent = title;
  document.title = `${title} · stillframe`;
  byId("comments").append(...data.comments.map((comment) => element("li", {}, comment)));
  byId("about").open = isDiff; // a diff's comments say what was compared, and on which scale
}

const SHORTCUTS = new Map([
  ["/", () => byId("search").select()],
  ["f", () => byId("find").select()],
  ["g", () => flame.canvas.focus()],
  ["i", () => byId("invert").click()],
  ["n", () => byId("fold").hidden || byId("fold").click()],
  ["w", () => byId("idle").hidden || byId("idle").click()],
  ["t", () => byId("theme").click()],
]);

byId("search").oninput = ({ target }) => followTrace(target) || change({ search: target.value }, { typed: true });
byId("find").oninput = ({ target }) => followTrace(target) || render();
byId("invert").onclick = () => change({ inverted: !state.inverted, zoom: [] });
byId("fold").hidden = data.noPython === null;
byId("fold").onclick = () => {
  const stays = (id) => functions[id]?.category !== NATIVE;
  change({ folded: !state.folded, zoom: state.zoom.filter(stays), chosen: stays(state.chosen) ? state.chosen : null });
};
byId("idle").onclick = () => change({ idle: !state.idle, zoom: [] });
byId("theme").onclick = () => change({ theme: isDark() ? "light" : "dark" }, { typed: true });
byId("reset").onclick = () => {
  byId("find").value = byId("found").textContent = "";
  showOnly(new Map());
};
byId("more").onclick = () => {
  shownRows += 5 * ROWS_AT_FIRST;
  render();
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.altKey || event.ctrlKey || event.metaKey || !SHORTCUTS.has(event.key)) return;
  event.preventDefault();
  SHORTCUTS.get(event.key)();
});
addEventListener("popstate", () => {
  state = readState();
  render();
});
prefersDark.onchange = window.onresize = byId("about").ontoggle = render;

showTitle();
flame.listen();
if (data.timeline) timeline.listen();
memory.listen();
render();
