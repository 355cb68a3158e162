// The state of the view. It is kept in the URL's fragment, so that a link or a reload restores it.

const NO_LABEL = null;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const list = (name, separator) => given.get(name)?.split(separator) ?? [];
  const filters = new Map();
  for (const [name, value] of given) {
    if (name.startsWith("label.")) filters.set(name.slice("label.".length), value);
    if (name === "without") filters.set(value, NO_LABEL);
  }
  const range = list("time", "_").map((end) => (end ? Number(end) : null));
  return {
    filters,
    range: data.timeline && range.length === 2 && !range.some(Number.isNaN) ? range : null, // in seconds; an end may be null
    inverted: given.has("inverted"),
    folded: given.has("folded") && data.noPython !== null, // whether native frames count as their Python caller
    libraries: given.has("libraries"), // whether all runs of library frames are open
    opened: list("open", "."), // the digests of the runs that a click has opened
    idle: given.has("idle"), // whether idle time is shown
    zoom: list("zoom", "."), // the digests of the functions on the path from the root to the zoomed box
    search: given.get("search") ?? "",
    chosen: given.has("function") ? `${given.get("function")}\n${given.get("file") ?? ""}` : null, // a function's key
    sort: /^-?(self|total|name)$/.test(given.get("sort")) ? given.get("sort") : "self",
    theme: ["light", "dark"].find((theme) => theme === given.get("theme")),
  };
}

function fragmentOf(view) {
  const parts = [...view.filters].map(([key, value]) => (value === NO_LABEL ? ["without", key] : [`label.${key}`, value]));
  const [name, file] = view.chosen?.split("\n") ?? [];
  const others = {
    time: view.range?.join("_"),
    inverted: view.inverted && "1",
    folded: view.folded && "1",
    libraries: view.libraries && "1",
    open: view.opened.join("."),
    idle: view.idle && "1",
    zoom: view.zoom.join("."),
    search: view.search,
    function: name,
    file,
    sort: view.sort !== "self" && view.sort,
    theme: view.theme,
  };
  return `#${new URLSearchParams([...parts, ...Object.entries(others).filter(([, value]) => value)])}`;
}

let state = readState();

/** Each entry of the browser's history is one step that changes the view. The theme is no part of any. */
const steps = {
  number: history.state?.step ?? 0,
  field: null, // the one whose typing made the present state, if any did
  typing: null, // while one field is typed in: the field, and the view before its first key

  viewOf: (view) => fragmentOf({ ...view, theme: null }),

  write(isNew) {
    this.number += isNew;
    history[isNew ? "pushState" : "replaceState"]({ step: this.number }, "", fragmentOf(state));
  },

  /** All the keys that are typed into one field are one step. If they undo each other, the next step takes its place. */
  take(before, field) {
    this.field = field;
    const [from, to] = [before, state].map(this.viewOf);
    if (from === to) return this.write(false);
    const goesOn = this.typing && (this.typing.field === field || this.typing.from === from);
    this.write(!goesOn);
    this.typing = field ? { field, from: goesOn ? this.typing.from : from } : null;
  },

  /** Follows Back and Forward, and passes over an entry whose typing had undone itself. */
  follow(event) {
    const [before, number] = [state, event.state?.step ?? (location.hash ? this.number + 1 : 0)];
    state = { ...readState(), theme: before.theme };
    const direction = Math.sign(number - this.number);
    Object.assign(this, { number, field: null, typing: null });
    this.write(false);
    if (direction && this.viewOf(before) === this.viewOf(state)) history.go(direction);
    render();
  },
};

/** Applies a change and renders. `field` is the input in which it was typed. */
function change(fields, field) {
  const before = state;
  state = { ...state, ...fields };
  steps.take(before, field);
  render();
}

const showOnly = (filters) => change({ filters, range: null, zoom: [], opened: [], search: "", chosen: null });
const chosenId = () => idByKey.get(state.chosen);

function toggleFilter(key, value) {
  const filters = new Map(state.filters);
  if (filters.get(key) === value) filters.delete(key);
  else filters.set(key, value);
  change({ filters });
}
