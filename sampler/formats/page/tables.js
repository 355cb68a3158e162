// The rows of all tables, and the table of functions. A name may wrap, and no figure or line number is ever cut.

const ROWS_AT_FIRST = 100;
let shownRows = ROWS_AT_FIRST;

const sizeIn = (sums, at) => (isDiff ? Math.abs(sums.change[at]) : sums.weight[at]);

/** An amount and its share or, in a diff, the change, its percentage, and both sides. */
function figures(sum, whole) {
  const span = (className, text) => element("span", { className }, text);
  if (!isDiff) return [faint(amount(sum.weight)), " ", span("share", percent(sum.weight, whole))];
  const [before, after] = sidesOf(sum).map((side) => amount(side));
  const sides = element("span", { className: "sides" }, span("", `${before} →`), " ", span("", after));
  return [span(`change ${trendOf(sum)}`, signed(sum)), " ", span(`share ${trendOf(sum)}`, growthOf(sum)), " ", sides];
}

function numberCell(sum, whole) {
  if (!sum.weight) return element("td", { className: "number faint" }, "–");
  const cell = element("td", { className: "number barred" }, ...figures(sum, whole));
  if (!isDiff) cell.style.setProperty("--share", percent(sum.weight, whole));
  return cell;
}

function placeText(id, line) {
  return element("span", { className: "faint place" }, ...breakable(functions[id].place), element("span", { className: "line" }, line ? `:${line}` : ""));
}

/** A row for a function, or for one of its lines. The last of the sums is its total. */
function tableRow(sums, whole, id, line) {
  const { key, name, shortName, file, category } = functions[id];
  const choose = () => {
    change({ chosen: key === state.chosen ? null : key });
    byId("details").firstElementChild.scrollIntoView({ block: "nearest" });
  };
  const total = sums.at(-1);
  const status = statusOf(total) ? [element("span", { className: `status ${trendOf(total)}` }, statusOf(total)), " "] : [];
  const label = button(`${id}:${line}`, choose, {}, ...breakable(shortName));
  const named = element("td", { className: "named", title: `${name}\n${file}` }, ...status, label, " ", placeText(id, line));
  const className = ACCENTS[category] ?? (category ? "dependency" : "");
  return element("tr", { className }, ...sums.map((sum) => numberCell(sum, whole)), named);
}

function table(id, headings, rows) {
  const cells = headings.map((each, at) => (each instanceof Node ? each : element("th", { className: at < headings.length - 1 ? "number" : "" }, each)));
  return element("table", { id }, element("thead", {}, element("tr", {}, ...cells)), element("tbody", {}, ...rows));
}

/** Says why there is nothing to show, and offers the way out. */
const notice = (text, remedy, onclick) => element("p", { className: "notice" }, `${text} `, button(remedy, onclick, {}, remedy));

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
    const row = tableRow([byFunction.self.at(id), byFunction.total.at(id)], whole.weight, id);
    row.classList.toggle("chosen", id === chosenId());
    return row;
  });
  const more = () => {
    shownRows += 5 * ROWS_AT_FIRST;
    render();
  };
  refill(byId("listing"), [
    table("functions", [heading("self", "Self"), heading("total", "Total"), heading("name", isHolders ? "Step" : "Function")], rows),
    ...(ids.length > shownRows ? [notice(`There are ${(ids.length - shownRows).toLocaleString("en")} more.`, "Show more", more)] : []),
    ...(matches && !ids.length ? [notice(`No function or file here matches “${state.search.trim()}”.`, "Clear the search", () => change({ search: "" }))] : []),
  ]);
}
