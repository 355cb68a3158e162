// The two tables: the functions, and the hottest lines of the chosen function or of the whole profile.

const ROWS_AT_FIRST = 100;
let shownRows = ROWS_AT_FIRST;

const baseName = (file) => file.slice(file.lastIndexOf("/") + 1);
const sizeIn = (sums, at) => (isDiff ? Math.abs(sums.change[at]) : sums.weight[at]);

function numberCell(sum, whole) {
  if (isDiff) return element("td", { className: `number ${trendOf(sum)}`, title: describeChange(sum) }, signed(sum));
  const cell = element("td", { className: "number barred" }, faint(amount(sum.weight)), percent(sum.weight, whole));
  cell.style.setProperty("--share", percent(sum.weight, whole));
  return cell;
}

function tableRow(sums, at, whole, id, place) {
  const { name, shortName, isCutAtStart, file, category } = functions[id];
  const label = isCutAtStart ? [{ dir: "rtl" }, element("bdi", { dir: "ltr" }, shortName)] : [{}, shortName];
  const choose = button(String(at), () => change({ chosen: id === state.chosen ? null : id }), ...label);
  const cells = [sums.self, sums.total].map((each) => numberCell(each.at(at), whole));
  const total = sums.total.at(at);
  const status = statusOf(total) ? [element("span", { className: `status ${trendOf(total)}` }, statusOf(total))] : [];
  const named = element("td", { className: "named", title: `${name}\n${file}` }, ...status, choose, faint(place));
  return element("tr", { className: ACCENTS[category] ?? (category ? "dependency" : "") }, ...cells, named);
}

function heading(column, text) {
  const reversed = state.sort === `-${column}`;
  const sort = button(column, () => change({ sort: state.sort === column ? `-${column}` : column }), {}, text);
  const cell = element("th", { className: column === "name" ? "" : "number" }, sort);
  if (reversed || state.sort === column) cell.ariaSort = reversed === (column === "name") ? "descending" : "ascending";
  return cell;
}

function showFunctions({ byFunction, whole }, matches) {
  const column = state.sort.replace("-", "");
  const order = (a, b) =>
    column === "name"
      ? rankOf[a] - rankOf[b]
      : sizeIn(byFunction[column], b) - sizeIn(byFunction[column], a) || byFunction.total.weight[b] - byFunction.total.weight[a];
  const ids = [...functions.keys()].filter((id) => byFunction.total.weight[id] && (!matches || matches[id])).sort(order);
  if (state.sort.startsWith("-")) ids.reverse();
  const rows = ids.slice(0, shownRows).map((id) => {
    const row = tableRow(byFunction, id, whole.weight, id, baseName(functions[id].file));
    row.classList.toggle("chosen", id === state.chosen);
    return row;
  });
  const table = byId("functions");
  refill(table.tHead, [element("tr", {}, heading("self", "Self"), heading("total", "Total"), heading("name", isHolders ? "Step" : "Function"))]);
  refill(table.tBodies[0], rows);
  byId("more").hidden = ids.length <= shownRows;
}

function showLines({ byLine, whole }) {
  const { chosen } = state;
  const sums = chosen === null ? byLine.self : byLine.total;
  const lines = [...data.locations.keys()]
    .filter((at) => sums.weight[at] && (chosen === null || data.locations[at][0] === chosen))
    .sort((a, b) => sizeIn(sums, b) - sizeIn(sums, a));
  const rows = lines.slice(0, ROWS_AT_FIRST).map((at) => {
    const [id, line] = data.locations[at];
    return tableRow(byLine, at, whole.weight, id, baseName(functions[id].file) + (line ? `:${line}` : ""));
  });
  const title = chosen === null ? (isHolders ? "Largest steps" : "Hottest lines") : `Lines of ${functions[chosen].shortName}`;
  const headings = ["Self", "Total"].map((text) => element("th", { className: "number" }, text));
  const table = byId("lines");
  refill(table.tHead, [element("tr", {}, ...headings, element("th", {}, title))]);
  refill(table.tBodies[0], rows);
}
