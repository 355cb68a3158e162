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

function fitted({ shortName: name, isCutAtStart }, room) {
  if (name.length <= room) return name;
  return isCutAtStart ? `…${name.slice(1 - room)}` : `${name.slice(0, room - 1)}…`;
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
    const moved = zoomed !== this.zoomed;
    Object.assign(this, { tree, zoomed, matches, cursor: moved ? zoomed : this.cursor });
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

  colorOf({ id, sum }) {
    if (this.matches?.[id]) return MATCH();
    if (isDiff) return isNoise(sum) ? NEUTRAL() : changeColor(sum.change / sum.weight);
    return id < 0 ? NEUTRAL() : categoryColor(functions[id].category, id);
  },

  draw() {
    const context = contextOf(this.canvas);
    const top = this.scroller.scrollTop;
    const ink = styleColor("--ink");
    const letter = context.measureText("example_function_name").width / 21;
    const colors = new Map();
    const stripes = CATEGORIES.map((_, category) => isDiff && ACCENTS[category] && styleColor(`--${ACCENTS[category]}`));
    const last = Math.min(Math.ceil((top + this.canvas.clientHeight) / ROW), this.rows.length);
    for (let depth = Math.floor(top / ROW); depth < last; depth++) {
      const y = depth * ROW - top;
      context.globalAlpha = depth < this.zoomed.depth ? 0.6 : 1;
      for (const { box, x, width } of this.rows[depth]) {
        if (isDiff || !colors.has(box.id)) colors.set(box.id, this.colorOf(box));
        context.fillStyle = colors.get(box.id);
        context.fillRect(x, y, width > 3 ? width - 1 : width, ROW - 1);
        const stripe = stripes[functions[box.id]?.category];
        if (stripe) {
          context.fillStyle = stripe;
          context.fillRect(x, y + ROW - 1 - STRIPE, width > 3 ? width - 1 : width, STRIPE);
        }
        context.fillStyle = context.strokeStyle = ink;
        if (width > 4 * letter) {
          const name = box.id < 0 ? "all" : fitted(functions[box.id], Math.floor((width - 8) / letter));
          context.fillText(name, x + 4, y + ROW / 2, width - 8);
        }
        const hasCursor = box === this.cursor && this.canvas.matches(":focus-visible");
        if (hasCursor || box.id === state.chosen) {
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
    const parts = whole ? [element("strong", {}, shortName), `  ${size}  `, faint(file)] : ["There are no samples here."];
    byId("status").replaceChildren(...parts);
  },

  reveal(depth) {
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, (depth + 1) * ROW - clientHeight), depth * ROW);
  },

  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.box;
  },

  zoomTo(box) {
    if (box) change({ zoom: box.path, chosen: box.id < 0 ? null : box.id });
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
    if (event.key === "Enter" || event.key === " ") this.zoomTo(this.cursor);
    else if (event.key === "Escape") this.zoomTo(this.tree.root);
    else if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    this.cursor = this.neighbour(event.key) ?? this.cursor;
    this.reveal(this.cursor.depth);
    this.draw();
    this.describe(this.cursor);
  },

  listen() {
    const { canvas, scroller } = this;
    canvas.onclick = (event) => this.zoomTo(this.boxAt(event));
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
    ...entries.flatMap(([name, color, className = ""]) => {
      const swatch = element("i", { className });
      swatch.style.background = color;
      return [swatch, name];
    }),
  );
}
