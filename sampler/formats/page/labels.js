// The label panel. A key's shares obey every filter except its own, so that its other values can still be chosen.

const VALUES_AT_FIRST = 8;
const MAX_KEYS = 100;
const LAST_KEYS = ["task_name", "awaited_by", "thread_name", "trace_id", "span_id", "thread_id"];
const KEY_ORDER = ["state", WAITS_FOR, "waits_on", "held_by", "held_in", ...LAST_KEYS]; // after the application's own
const labelKeys = [...new Set(labelSets.flatMap((labels) => [...labels.keys()]))].sort(
  (a, b) => (b === "endpoint") - (a === "endpoint") || KEY_ORDER.indexOf(a) - KEY_ORDER.indexOf(b) || a.localeCompare(b),
);
const openKeys = new Set(labelKeys.filter((key, at) => !at || !LAST_KEYS.includes(key)));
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
  const name = value === NO_LABEL ? faint("(none)") : element("span", {}, value || '""');
  const share = isSetAside(key, value) ? faint("set aside") : element("span", {}, percent(sum.weight, whole));
  const size = isDiff ? element("span", { className: trendOf(sum) }, signed(sum)) : share;
  const title = `${value ?? "(none)"}: ${isDiff ? describeChange(sum) : amount(sum.weight)}`;
  const properties = { className: "value", title, ariaPressed: state.filters.get(key) === value };
  const made = button(JSON.stringify([key, value]), () => toggleFilter(key, value), properties, name, size);
  if (!isSetAside(key, value)) made.style.setProperty("--share", percent(sum.weight, whole));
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
  const nothing = labelKeys.length ? "No sample here has such a label." : "This profile has no labels.";
  refill(byId("labels"), panels.length ? panels : [faint(nothing)]);
}

/** Filters by a trace id as people copy it: bare, with dashes, or in a traceparent header. Returns whether it did. */
function followTrace(input) {
  const text = input.value.trim().toLowerCase();
  const id = [text, text.replaceAll("-", "")].map((each) => each.match(/\b[0-9a-f]{32}\b/)?.[0]).find(Boolean);
  const isKnown = id && labelSets.some((labels) => labels.get("trace_id") === id);
  byId("found").textContent = id && !isKnown ? `No sample has the trace id ${id}. A short request can fall between ticks.` : "";
  if (!isKnown) return false;
  input.value = "";
  showOnly(new Map([["trace_id", id]]));
  return true;
}
