// The state of the view. It is kept in the URL's fragment, so that a link or a reload restores it.

const NO_LABEL = null;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const numbers = (name, separator) => given.get(name)?.split(separator).map(Number) ?? [];
  const filters = new Map();
  for (const [name, value] of given) {
    if (name.startsWith("label.")) filters.set(name.slice("label.".length), value);
    if (name === "without") filters.set(value, NO_LABEL);
  }
  const range = numbers("time", "_");
  const [chosen] = numbers("function", "_");
  return {
    filters,
    range: data.timeline && range.length === 2 && range[0] < range[1] ? range : null, // in seconds
    inverted: given.has("inverted"),
    folded: given.has("folded") && data.noPython !== null, // whether native frames count as their Python caller
    idle: given.has("idle"), // whether idle time is shown
    zoom: numbers("zoom", "."), // the functions on the path from the root to the zoomed box
    search: given.get("search") ?? "",
    chosen: data.functions[chosen] ? chosen : null,
    sort: /^-?(self|total|name)$/.test(given.get("sort")) ? given.get("sort") : "self",
    theme: ["light", "dark"].find((theme) => theme === given.get("theme")),
  };
}

function fragmentOf(view) {
  const parts = [...view.filters].map(([key, value]) => (value === NO_LABEL ? ["without", key] : [`label.${key}`, value]));
  const others = {
    time: view.range?.join("_"),
    inverted: view.inverted && "1",
    folded: view.folded && "1",
    idle: view.idle && "1",
    zoom: view.zoom.join("."),
    search: view.search,
    function: view.chosen?.toString(),
    sort: view.sort !== "self" && view.sort,
    theme: view.theme,
  };
  return `#${new URLSearchParams([...parts, ...Object.entries(others).filter(([, value]) => value)])}`;
}

let state = readState();

/** Applies a change and renders. A typed change adds no history entry, so that Back does not undo it key by key. */
function change(fields, { typed = false } = {}) {
  state = { ...state, ...fields };
  history[typed ? "replaceState" : "pushState"](null, "", fragmentOf(state));
  render();
}

const showOnly = (filters) => change({ filters, range: null, zoom: [], search: "", chosen: null });

function toggleFilter(key, value) {
  const filters = new Map(state.filters);
  if (filters.get(key) === value) filters.delete(key);
  else filters.set(key, value);
  change({ filters });
}
