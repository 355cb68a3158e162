// The label panel. A key's shares obey every filter except its own, so that its other values can still be chosen.

const VALUES_AT_FIRST = 8;
const MAX_KEYS = 100;
const LAST_KEYS = ["gc_generation", "pid", "task_name", "awaited_by", "thread_name", TRACE, "span_id", "thread_id"];
const KEY_ORDER = ["state", WAITS_FOR, "waits_on", "held_by", "held_in", ...LAST_KEYS]; // after the application's own
const labelKeys = [...new Set(labelSets.flatMap((labels) => [...labels.keys()]))].sort(
  (a, b) => (b === "endpoint") - (a === "endpoint") || KEY_ORDER.indexOf(a) - KEY_ORDER.indexOf(b) || a.localeCompare(b),
);
const varies = (key) => labelSets.some((labels, set) => set && labels.get(key) !== labelSets.at(-1).get(key));
const openKeys = new Set(labelKeys.slice(0, MAX_KEYS).filter((key, at) => !at || (!LAST_KEYS.includes(key) && varies(key))));
const shownValues = new Map();

function sumsByValue({ misses, byLabelSet }) {
  const keys = new Map(labelKeys.slice(0, MAX_KEYS).map((key) => [key, new Map()]));
  labelSets.forEach((labels, set) => {
    if (misses[set].length > 1 || !byLabelSet.weight[set]) return;
    for (const key of misses[set].length ? [misses[set][0][0]] : keys.keys()) {
      const values = keys.get(key) ?? new Map();
      const value = labels.get(key) ?? NO_LABEL;
      if (!values.has(value)) values.set(value, emptySum());
      addTo(values.get(value), byLabelSet, set);
    }
  });
  return [...keys].map(([key, values]) => [key, [...values].sort((a, b) => b[1].weight - a[1].weight)]);
}

const isSetAside = (key, value) => key === WAITS_FOR && value === WORK && hidesIdle(state);

function valueButton(key, value, sum, whole) {
  const name = value === NO_LABEL ? faint("(none)") : element("span", {}, ...breakable(elided(value || '""')));
  const size = element("span", { className: "number" }, ...(isSetAside(key, value) ? [faint("set aside")] : figures(sum, whole)));
  const properties = { className: "value", title: value ?? "", ariaPressed: state.filters.get(key) === value };
  const made = button(JSON.stringify([key, value]), () => toggleFilter(key, value), properties, name, size);
  if (!isDiff && !isSetAside(key, value)) made.style.setProperty("--share", percent(sum.weight, whole));
  return made;
}

function keyPanel(key, values, wanted) {
  const whole = values.reduce((all, [value, sum]) => (isSetAside(key, value) ? all : all + sum.weight), 0);
  const found = wanted ? values.filter(([value]) => value?.toLowerCase().includes(wanted)) : values;
  if (!found.some(([value]) => value !== NO_LABEL)) return [];
  const limit = shownValues.get(key) ?? VALUES_AT_FIRST;
  const shown = found.filter(([value], at) => at < limit || state.filters.get(key) === value);
  const summary = element("summary", {}, key, faint(found.filter(([value]) => value !== NO_LABEL).length.toLocaleString("en")));
  const open = Boolean(wanted) || openKeys.has(key) || state.filters.has(key);
  const panel = element("details", { open }, summary, ...shown.map(([value, sum]) => valueButton(key, value, sum, whole)));
  summary.onclick = () => openKeys[panel.open ? "delete" : "add"](key);
  if (found.length > shown.length) {
    const more = () => {
      shownValues.set(key, Math.min(4 * limit, limit + 1000));
      render();
    };
    panel.append(button(key, more, { className: "value faint" }, `${found.length - shown.length} more`));
  }
  return [panel];
}

function showLabels(byValue) {
  const wanted = byId("find").value.trim().toLowerCase();
  const panels = byValue.flatMap(([key, values]) => keyPanel(key, values, wanted));
  const clear = () => {
    byId("find").value = "";
    render();
  };
  const nothing = labelKeys.length ? "No sample here has a label." : "This profile has no labels.";
  const said = wanted ? notice("No sample here has such a label.", "Show all labels", clear) : element("p", { className: "faint" }, nothing);
  refill(byId("labels"), panels.length ? panels : [said]);
}

/**
 * Filters by an id as people copy and record it: in either case, as a UUID, or in a traceparent header. Returns whether
 * the text was one. An id that no label has still becomes a filter, so that no other request's samples stay in view.
 */
function followTrace(input) {
  const bare = (text) => text.toLowerCase().replaceAll("-", "");
  const [id] = input.value.match(/\b(?:[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b/i)?.map(bare) ?? [];
  if (!id) return false;
  const known = labelSets.flatMap((labels) => [...labels].filter(([, value]) => value.length >= id.length && bare(value) === id));
  input.value = "";
  showOnly(new Map([known.find(([key]) => key === TRACE) ?? known[0] ?? [TRACE, id]]));
  return true;
}
