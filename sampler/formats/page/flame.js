// Draws the flame graph, root on top, and handles the mouse and keys in it. Only the rows in sight are drawn.

const ROW = 19;
const NARROWEST = 0.6; // pixels; a narrower box is not drawn
const CATEGORIES = ["application", "package", "standard library", "other", "native", "garbage collection"];
const HUES = [[30, 90], [205, 50], [150, 26], [220, 8], [255, 60], [0, 100]]; // [hue, saturation] for each category
// These categories have a colour of their own in the style sheet, for text and for stripes.
const ACCENTS = { [NATIVE]: "native", [COLLECTOR]: "collector" };
const STRIPE = 3; // pixels; a diff's fill shows the change, so a stripe shows the category
const usedCategories = new Set(functions.map(({ category }) => category));

const isDark = () => document.documentElement.dataset.theme === "dark";
const shade = (hue, saturation, strength) =>
  `hsl(${hue} ${saturation * (isDark() ? 0.75 : 1)}% ${isDark() ? 22 + 18 * strength : 90 - 22 * strength}%)`;
const NEUTRAL = () => shade(220, 8, 0.2);
const MATCH = () => shade(300, 75, 0.8);
const changeColor = (ratio) => shade(ratio > 0 ? 4 : 215, 85, 0.2 + 0.8 * Math.min(Math.abs(ratio), 1));

function categoryColor(category, seed = 3) {
  const [hue, saturation] = HUES[category];
  if (category === COLLECTOR) return shade(hue, saturation, 1.1);
  return shade(hue + ((seed * 7) % 17) - 8, saturation, 0.55 + ((seed * 5) % 7) / 20);
}

/** A qualified name, or a library and an offset, says most at its end. */
function fitted({ shortName: name, category }, room) {
  if (name.length <= room) return name;
  if ((category === OTHER && name.includes("=")) || (category === NATIVE && /::|\+0x/.test(name))) return `…${name.slice(1 - room)}`;
  const last = category === NATIVE ? name : name.slice(name.lastIndexOf(".") + 1);
  return last.length <= room ? last : `${last.slice(0, room - 1)}…`;
}

/** The libraries of a folded run, the heaviest first. The standard library's modules are named only if it has no package. */
function librariesOf(box) {
  const members = [[box.id, box.sum.weight], ...box.hidden].map(([id, weight]) => ({ ...functions[id], weight }));
  const packages = members.filter(({ category }) => category === PACKAGE);
  const sums = new Map();
  for (const { library, weight } of packages.length ? packages : members) sums.set(library, (sums.get(library) ?? 0) + weight);
  const names = [...sums.keys()].sort((a, b) => sums.get(b) - sums.get(a));
  return { names: names.slice(0, 3).join(", ") + (names.length > 3 ? ", …" : ""), category: (packages[0] ?? members[0]).category };
}

function captionOf(box, room) {
  if (!box.hidden) return box.id < 0 ? "all" : fitted(functions[box.id], room);
  if (isLibrary(box.parent.id)) return `▸ ${fitted(functions[box.id], room - 2)}`;
  const names = `▸ ${librariesOf(box).names}`;
  if (names.length + 8 < room) return `${names} · ${fitted(functions[box.id], room - names.length - 3)}`;
  return names.length <= room ? names : `${names.slice(0, room - 1)}…`;
}

const flame = {
  canvas: byId("flame"),
  scroller: byId("scroller"),
  tree: null,
  zoomed: null,
  cursor: null,
  matches: null,
  rows: [], // for each depth, a list of {box, x, width} from left to right

  show(tree, path, matches) {
    const zoomed = tree.follow(path);
    const moved = !this.zoomed || String(zoomed.path) !== String(this.zoomed.path);
    Object.assign(this, { tree, zoomed, matches, cursor: moved ? zoomed : tree.follow(this.cursor.path) });
    this.layOut();
    if (moved) this.reveal(Math.min(zoomed.depth + 6, this.rows.length - 1));
    if (moved) this.reveal(Math.max(zoomed.depth - 1, 0));
    this.draw();
    this.describe(this.cursor);
  },

  layOut() {
    const width = this.scroller.clientWidth;
    const scale = width / this.zoomed.sum.weight;
    this.rows = [];
    for (let box = this.zoomed; box; box = box.parent) this.rows.push([{ box, x: 0, width }]);
    this.rows.reverse();
    for (;;) {
      const row = [];
      for (const parent of this.rows.at(-1)) {
        let x = parent.x;
        for (const box of this.tree.childrenOf(parent.box)) {
          const width = box.sum.weight * scale;
          if (width >= NARROWEST) row.push({ box, x, width });
          x += width;
        }
      }
      if (!row.length) break;
      this.rows.push(row);
    }
    byId("extent").style.height = `${this.rows.length * ROW}px`;
    this.canvas.style.height = `${Math.min(this.scroller.clientHeight, this.rows.length * ROW)}px`;
  },

  colorOf(box) {
    const { id, sum } = box;
    if (this.matches?.[id]) return MATCH();
    if (isDiff) return isNoise(sum) ? NEUTRAL() : changeColor(sum.change / sum.weight);
    if (box.hidden) return shade(...HUES[librariesOf(box).category], 0.25);
    return id < 0 ? NEUTRAL() : categoryColor(functions[id].category, id);
  },

  draw() {
    const context = contextOf(this.canvas);
    const top = this.scroller.scrollTop;
    const ink = styleColor("--ink");
    const letter = context.measureText("example_function_name").width / 21;
    const [colors, chosen] = [new Map(), chosenId()];
    const stripes = CATEGORIES.map((_, category) => isDiff && ACCENTS[category] && styleColor(`--${ACCENTS[category]}`));
    const last = Math.min(Math.ceil((top + this.canvas.clientHeight) / ROW), this.rows.length);
    for (let depth = Math.floor(top / ROW); depth < last; depth++) {
      const y = depth * ROW - top;
      context.globalAlpha = depth < this.zoomed.depth ? 0.6 : 1;
      for (const { box, x, width } of this.rows[depth]) {
        const look = isDiff || box.hidden ? box : box.id;
        if (!colors.has(look)) colors.set(look, this.colorOf(box));
        context.fillStyle = colors.get(look);
        context.fillRect(x, y, width > 3 ? width - 1 : width, ROW - 1);
        const hidesMatch = this.matches && box.hidden && [...box.hidden.keys()].some((id) => this.matches[id]);
        const stripe = hidesMatch ? MATCH() : stripes[functions[box.id]?.category];
        if (stripe) {
          context.fillStyle = stripe;
          context.fillRect(x, y + ROW - 1 - STRIPE, width > 3 ? width - 1 : width, STRIPE);
        }
        context.fillStyle = context.strokeStyle = ink;
        if (width > 5 * letter) context.fillText(captionOf(box, Math.floor((width - 8) / letter)), x + 4, y + ROW / 2, width - 8);
        const hasCursor = box === this.cursor && this.canvas.matches(":focus-visible");
        if (hasCursor || box.id === chosen) {
          context.lineWidth = hasCursor ? 2 : 1;
          context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW - 2);
        }
      }
    }
  },

  describe(box) {
    const { name, shortName, file, category } = functions[box.id] ?? { shortName: "all", file: "" };
    this.canvas.title = category === NATIVE && file ? `${name}\n${file}` : "";
    const whole = this.tree.root.sum.weight;
    const size = isDiff ? describeChange(box.sum) : `${percent(box.sum.weight, whole)}, ${amount(box.sum.weight)}`;
    const more = box.hidden && `and ${box.hidden.size} more of ${librariesOf(box).names}. Click to open them.`;
    byId("status").replaceChildren(element("strong", {}, shortName), element("span", {}, size), faint(more || file));
  },

  reveal(depth) {
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, (depth + 1) * ROW - clientHeight), depth * ROW);
  },

  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.box;
  },

  /** Opens a folded run, and zooms to any other box. A run above the zoomed box is on its path, which then ends. */
  activate(box) {
    if (box?.hidden) change({ opened: [...state.opened, box.digest], zoom: box.depth < this.zoomed.depth ? box.parent.path : state.zoom });
    else if (box) change({ zoom: box.path, chosen: functions[box.id]?.key ?? null });
  },

  neighbour(key) {
    const { cursor, rows } = this;
    const row = rows[cursor.depth] ?? [];
    const at = row.findIndex(({ box }) => box === cursor);
    const children = (rows[cursor.depth + 1] ?? []).filter(({ box }) => box.parent === cursor);
    return {
      ArrowUp: cursor.parent,
      ArrowDown: children.sort((a, b) => b.width - a.width)[0]?.box,
      ArrowLeft: row[at - 1]?.box,
      ArrowRight: row[at + 1]?.box,
    }[key];
  },

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") this.activate(this.cursor);
    else if (event.key === "Escape") this.activate(this.tree.root);
    else if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    this.cursor = this.neighbour(event.key) ?? this.cursor;
    this.reveal(this.cursor.depth);
    this.draw();
    this.describe(this.cursor);
  },

  listen() {
    const { canvas, scroller } = this;
    canvas.onclick = (event) => this.activate(this.boxAt(event));
    canvas.onmousemove = (event) => this.describe(this.boxAt(event) ?? this.cursor);
    canvas.onmouseleave = () => this.describe(this.cursor);
    canvas.onkeydown = (event) => this.press(event);
    canvas.onfocus = canvas.onblur = scroller.onscroll = () => this.draw();
  },
};

function showLegend() {
  const accented = [NATIVE, COLLECTOR].filter((each) => usedCategories.has(each) && !(each === NATIVE && state.folded));
  const stripe = (category) => [CATEGORIES[category], `var(--${ACCENTS[category]})`, "stripe"];
  const entries = isDiff
    ? [["grew", changeColor(0.7)], ["shrank", changeColor(-0.7)], ["within noise (~)", NEUTRAL()], ...accented.map(stripe)]
    : [0, 1, 2, ...accented].map((category) => [CATEGORIES[category], categoryColor(category)]);
  byId("legend").replaceChildren(
    ...entries.map(([name, color, className]) => {
      const sign = swatch(className);
      sign.style.background = color;
      return element("span", {}, sign, name);
    }),
  );
}
