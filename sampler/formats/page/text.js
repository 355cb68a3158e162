// Formats numbers and builds elements. The profile's strings become only text nodes and attribute values, never HTML.

const data = JSON.parse(document.getElementById("data").textContent);
const isDiff = Boolean(data.change);
const isHolders = data.type.startsWith("held_");

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const faint = (...children) => element("span", { className: "faint" }, ...children);
const swatch = (className = "") => element("i", { className: `swatch ${className}` });

/** Cuts a text from its middle, since routes and paths often begin alike. */
function elided(text, room = 200) {
  const head = Math.floor((room - 1) / 4);
  return text.length <= room ? text : `${text.slice(0, head)}…${text.slice(text.length + head + 1 - room)}`;
}

/** The nodes of a name or a path, which can then wrap between its parts. */
const breakable = (text) => text.split(/(?<=[/.]|::|[a-z]_)(?![/._]|py$|$)/).flatMap((part, at) => (at ? [element("wbr"), part] : [part]));

const SCALES = {
  nanoseconds: [[1e9, " s"], [1e6, " ms"], [1e3, " µs"], [1, " ns"]],
  bytes: [[2 ** 30, " GiB"], [2 ** 20, " MiB"], [2 ** 10, " KiB"], [1, " B"]],
};

/** Formats an amount that is in the profile's own unit, unless another unit is given. */
function amount(given, otherUnit) {
  const [value, unit] = otherUnit ? [given, otherUnit] : [given * data.factor, data.unit];
  if (!Object.hasOwn(SCALES, unit)) {
    return Math.round(value).toLocaleString("en") + (unit === "count" ? "" : ` ${unit}`);
  }
  const [size, name] = SCALES[unit].find(([least]) => Math.abs(value) >= least) ?? [1, unit === "bytes" ? " B" : " s"];
  const scaled = value / size;
  return scaled.toFixed(size === 1 || Math.abs(scaled) >= 100 ? 0 : Math.abs(scaled) >= 10 ? 1 : 2) + name;
}

const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

const isNoise = (sum) => sum.change ** 2 <= data.noise ** 2 * sum.variance;
const trendOf = (sum) => (isNoise(sum) ? "faint" : sum.change > 0 ? "grew" : "shrank");
const signed = (sum) => (isNoise(sum) ? "~" : "") + (sum.change > 0 ? "+" : "") + amount(sum.change);

/** Gives "new" or "gone" for what only one side of a diff has. */
const statusOf = (sum) => (!isDiff || isNoise(sum) || sidesOf(sum).every(Boolean) ? "" : sum.change > 0 ? "new" : "gone");

/** The amounts before and after. The tolerance allows for rounded weights and changes. */
const sidesOf = ({ weight, change }) => [-1, 1].map((sign) => weight + (sign * change) / 2).map((side) => (side > 1e-6 * weight ? side : 0));

/** The change as a percentage of the amount before. */
function growthOf(sum) {
  const [before] = sidesOf(sum);
  if (!before) return sum.weight ? "from 0" : "0%";
  const growth = (100 * sum.change) / before;
  return `${growth > 0 ? "+" : ""}${growth.toLocaleString("en", { maximumFractionDigits: Math.abs(growth) < 10 ? 1 : 0 })}%`;
}

function describeChange(sum) {
  const change = isNoise(sum) ? "within noise" : statusOf(sum) || `${signed(sum)}, ${growthOf(sum)}`;
  return `${sidesOf(sum).map((side) => amount(side)).join(" → ")} (${change})`;
}

/** Sizes a canvas's pixels to its box, and clears it. */
function contextOf(canvas) {
  const context = canvas.getContext("2d");
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

const styleColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

const AXIS = 14; // pixels

/** Draws the ticks of a time axis, in seconds, across a canvas and below `floor`. */
function drawAxis(context, start, end, floor) {
  const width = context.canvas.clientWidth;
  const xOf = (time) => ((time - start) / (end - start)) * width;
  const rough = (end - start) / Math.min(8, width / 70);
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  context.fillStyle = styleColor("--faint");
  for (let tick = Math.ceil(start / step); xOf(tick * step) < width - 36; tick++) {
    context.fillRect(xOf(tick * step), floor, 1, AXIS);
    context.fillText(`${Number((tick * step).toPrecision(6))} s`, xOf(tick * step) + 4, floor + AXIS / 2 + 1);
  }
}

/** Replaces an element's children, and gives the focus to the new one that has the same `data-focus`. */
function refill(parent, children) {
  const focus = parent.contains(document.activeElement) && document.activeElement.dataset.focus;
  parent.replaceChildren(...children);
  if (focus) [...parent.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === focus)?.focus();
}

function button(focus, onclick, properties, ...children) {
  const made = element("button", { onclick, ...properties }, ...children);
  made.dataset.focus = focus;
  return made;
}
