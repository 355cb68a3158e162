// The pane of lines: the hottest of all or, for the chosen function, its callers, its callees and its own lines.

const NEIGHBOURS_AT_FIRST = 5;
const longLists = new Set(); // the lists of neighbours that are shown whole

const heaviest = (sums, isWanted = () => true) =>
  [...sums.weight.keys()].filter((at) => sums.weight[at] && isWanted(at)).sort((a, b) => sizeIn(sums, b) - sizeIn(sums, a));

/** What a path ends in says little, so these are the steps that have a name in the program, by all that they hold. */
function largestHolders({ byFunction, whole }) {
  const ids = heaviest(byFunction.total, (id) => functions[id].file).slice(0, ROWS_AT_FIRST);
  return [table("lines", ["Total", "Largest holders"], ids.map((id) => tableRow([byFunction.total.at(id)], whole.weight, id)))];
}

function hottestLines({ byLine, byHost, whole }) {
  const isFolded = hasLibraries && !state.libraries && usedCategories.has(APPLICATION);
  const own = isFolded ? byHost : byLine.self;
  const rows = heaviest(own).slice(0, ROWS_AT_FIRST).map((at) => tableRow([own.at(at), byLine.total.at(at)], whole.weight, ...data.locations[at]));
  const title = isFolded ? "Hottest lines, with libraries" : "Hottest lines";
  return [table("lines", ["Self", "Total", title], rows)];
}

/** `placeAt` gives the function, and maybe the line, for an index of `sums`. */
function neighbourList(id, title, sums, whole, placeAt) {
  const all = heaviest(sums);
  const shown = all.slice(0, longLists.has(id) ? 10 * ROWS_AT_FIRST : NEIGHBOURS_AT_FIRST);
  if (!all.length) return [];
  const toggle = () => {
    longLists.delete(id) || longLists.add(id);
    render();
  };
  const list = table(id, ["Total", title], shown.map((at) => tableRow([sums.at(at)], whole, ...placeAt(at))));
  const more = button(id, toggle, { className: "more faint" }, longLists.has(id) ? "Fewer" : `${all.length - shown.length} more`);
  return [element("div", {}, list, all.length > NEIGHBOURS_AT_FIRST ? more : "")];
}

function linesOf(id, { byLine, whole }) {
  const sampled = heaviest(byLine.total, (at) => data.locations[at][0] === id && data.locations[at][1]);
  const sumsAt = (at) => [byLine.self.at(at), byLine.total.at(at)];
  const source = data.sources[id] ?? [];
  const numbers = new Set(source.map(([line]) => line));
  const others = sampled.filter((at) => !numbers.has(data.locations[at][1])).slice(0, ROWS_AT_FIRST);
  const listed = others.map((at) => tableRow(sumsAt(at), whole.weight, ...data.locations[at]));
  const rest = listed.length ? [table("lines", ["Self", "Total", source.length ? "Its other lines" : "Its lines"], listed)] : [];
  if (!source.length) return rest;
  const placed = new Map(sampled.map((at) => [data.locations[at][1], at]));
  const indent = source.reduce((least, [, text]) => (text.trim() ? Math.min(least, text.search(/\S/)) : least), Infinity);
  const rows = source.map(([line, text]) => {
    const cells = placed.has(line) ? sumsAt(placed.get(line)).map((sum) => numberCell(sum, whole.weight)) : [element("td"), element("td")];
    const code = element("div", {}, element("span", { className: "faint line" }, line), element("code", {}, text.slice(indent)));
    return element("tr", { className: placed.has(line) ? "sampled" : "" }, ...cells, element("td", { className: "named" }, code));
  });
  return [table("source", ["Self", "Total", "Source"], rows), ...rest];
}

function chosenFunction(selection, neighbours) {
  const id = chosenId();
  const leave = () => change({ chosen: null });
  const { byFunction, whole } = selection;
  if (!byFunction.total.weight[id]) return [notice(`${state.chosen.split("\n")[0]} has no samples here.`, "Show all lines", leave)];
  const name = element("h2", {}, ...breakable(functions[id].shortName), " ", placeText(id));
  const size = element("span", { className: "number" }, ...figures(byFunction.total.at(id), whole.weight));
  const close = button("close", leave, { title: "Back to the hottest lines", ariaLabel: "Back to the hottest lines" }, "×");
  const lineAt = (at) => data.locations[at];
  const lists = [
    ...neighbourList("hosts", "Under the application's lines", neighbours.hosts, whole.weight, lineAt),
    ...neighbourList("callers", isHolders ? "Held by" : "Called by", neighbours.callers, whole.weight, lineAt),
    ...neighbourList("callees", isHolders ? "Holds" : "Calls", neighbours.callees, whole.weight, (at) => [at]),
  ];
  return [element("div", { id: "chosen" }, name, size, close), element("div", { id: "neighbours" }, ...lists), ...linesOf(id, selection)];
}

function showDetails(selection, neighbours) {
  const overview = isHolders ? largestHolders : hottestLines;
  refill(byId("details"), state.chosen === null ? overview(selection) : chosenFunction(selection, neighbours));
}
