// The timeline: samples stacked by state, under marks for markers, long garbage collections and stalls of event loops.

const BAR = 4; // pixels
const MARK = 5; // pixels; the height of each row of marks
const MAX_MARKER_BUTTONS = 200;
const REACH = 4; // pixels; a mark this near to the pointer is described
// Each has an element with this id, and a colour in the style sheet.
const INCIDENTS = { collections: "long garbage collection", stalls: "event loop stall" };

/** Seconds from what was typed: null for nothing, and NaN if it is no time. */
function secondsIn(input) {
  const [, number, unit] = input.value.trim().toLowerCase().match(/^(\d+[.,]?\d*|[.,]\d+) *(m?s?)$/) ?? [];
  return input.value.trim() ? Number(number?.replace(",", ".")) * ({ ms: 1e-3, m: 60 }[unit] ?? 1) : null;
}

const timeline = {
  canvas: byId("timeline"),
  fields: [byId("from"), byId("to")],
  start: 0,
  end: 0,
  bars: null,
  dragged: null,

  /** For each bar, the weight of all samples that are not set aside, and by state that of those the labels select. */
  count({ misses, withoutIdle, stacks }) {
    const length = Math.max(Math.min(this.canvas.clientWidth / BAR, ((this.end - this.start) * 1e6) / (4 * data.timeline.period)), 1);
    const all = new Float64Array(Math.floor(length));
    const byState = {};
    const perSecond = all.length / (this.end - this.start);
    for (let sample = data.timeline.first; sample < data.stacks.length; sample++) {
      const set = data.labels[sample];
      if (withoutIdle && idleSets.has(set)) continue;
      const doing = data.waits ? causeOf(set).state : "cpu";
      const layer = doing === "cpu" && stacks.isCollecting[data.stacks[sample]] ? "collector" : doing;
      const selected = misses[set].length ? null : (byState[layer] ??= new Float64Array(all.length));
      const [from, to] = intervalOf(sample).map((time) => (time - this.start) * perSecond);
      for (let bar = Math.max(Math.floor(from), 0); bar < Math.min(to, all.length); bar++) {
        const weight = (data.weights[sample] * (Math.min(to, bar + 1) - Math.max(from, bar))) / (to - from);
        all[bar] += weight;
        if (selected) selected[bar] += weight;
      }
    }
    return { all, layers: Object.keys(STATES).filter((each) => byState[each]).map((each) => [each, byState[each]]) };
  },

  xOf(time) {
    return ((time - this.start) / (this.end - this.start)) * this.canvas.clientWidth;
  },

  timeAt({ offsetX }) {
    const share = Math.min(Math.max(offsetX / this.canvas.clientWidth, 0), 1);
    return Number((this.start + share * (this.end - this.start)).toFixed(4));
  },

  /** A field is rewritten only if it means another time, or the next key would land in what we had put there. */
  show(bars) {
    this.bars = bars;
    this.fields.forEach((field, at) => {
      const [typed, wanted] = [secondsIn(field), state.range?.[at] ?? null];
      if (typed !== wanted && !(Number.isNaN(typed) && steps.field === field)) field.value = wanted ?? "";
      field.ariaInvalid = Number.isNaN(secondsIn(field));
    });
    byId("mistyped").hidden = !this.fields.some((field) => field.ariaInvalid === "true");
    const entries = bars.layers.map(([name]) => element("span", {}, swatch(`state-${name}`), STATES[name]));
    byId("states").replaceChildren(...(data.waits || entries.length > 1 ? entries : []));
    this.draw(state.range);
    this.describe();
  },

  draw(range) {
    const context = contextOf(this.canvas);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { all, layers } = this.bars;
    const highest = all.reduce((most, weight) => Math.max(most, weight), 1);
    const [floor, step] = [height - AXIS, width / all.length];
    const scale = (floor - 3 * MARK) / highest;
    context.fillStyle = styleColor("--rule");
    all.forEach((weight, bar) => context.fillRect(bar * step, floor, step - 1, -scale * weight));
    const tops = new Float64Array(all.length).fill(floor);
    for (const [name, weights] of layers) {
      context.fillStyle = styleColor(`--state-${name}`);
      weights.forEach((weight, bar) => context.fillRect(bar * step, (tops[bar] -= scale * weight), step - 1, scale * weight));
    }
    const mark = (row, start, end) => {
      const x = Math.min(this.xOf(start / 1e6), width - 2);
      context.fillRect(x, row * MARK, Math.max(this.xOf(end / 1e6) - x, 2), MARK - 1);
    };
    Object.keys(INCIDENTS).forEach((kind, at) => {
      context.fillStyle = styleColor(`--${kind}`);
      for (const [start, end] of data.timeline[kind]) mark(at + 1, start, end);
    });
    context.fillStyle = styleColor("--accent");
    for (const [, start, end] of data.timeline.markers) mark(0, start, end);
    if (range) {
      const [from, to] = [this.xOf(range[0] ?? this.start), this.xOf(range[1] ?? this.end)];
      context.globalAlpha = 0.25;
      context.fillRect(from, 0, Math.max(to - from, 0), floor);
      context.globalAlpha = 1;
    }
    drawAxis(context, this.start, this.end, floor);
  },

  /** A button that selects the marker's interval or, for an instant, the time until the next marker. */
  markerButton([name, start, end, payload], at, markers) {
    const until = end > start ? end : (markers.slice(at + 1).find((next) => next[1] > start)?.[1] ?? this.end * 1e6 + 1);
    const title = `${name} at ${(start / 1e6).toFixed(3)} s ${payload === "{}" ? "" : payload}`;
    const length = end > start ? [" ", faint(amount(1000 * (end - start), "nanoseconds"))] : [];
    return element("button", { title, onclick: () => change({ range: [start / 1e6, until / 1e6] }) }, elided(name, 40), ...length);
  },

  incidentAt({ offsetX }) {
    const distance = ([start, end]) => Math.max(this.xOf(start / 1e6) - offsetX, offsetX - this.xOf(end / 1e6));
    const near = Object.keys(INCIDENTS).flatMap((kind) => data.timeline[kind].filter((each) => distance(each) < REACH));
    return near.sort((a, b) => a[1] - a[0] - (b[1] - b[0]))[0]; // a collection may lie within a stall
  },

  rangeOf: ([start, end]) => [start / 1e6, (end + 1) / 1e6],

  /** Says what this incident was or, without one, the selected one. A mark runs only from sample to sample. */
  describe(incident) {
    const isSelected = (each) => String(this.rangeOf(each)) === String(state.range);
    const [start, end, words] = incident ?? Object.keys(INCIDENTS).flatMap((kind) => data.timeline[kind]).find(isSelected) ?? [];
    byId("incident").textContent = words ? `${words}: at least ${amount(1000 * (end - start), "nanoseconds")}, from ${(start / 1e6).toFixed(3)} s` : "";
  },

  listenToIncidents() {
    for (const [kind, name] of Object.entries(INCIDENTS)) {
      const all = data.timeline[kind];
      if (!all.length) continue;
      const longest = all.reduce((a, b) => (b[1] - b[0] > a[1] - a[0] ? b : a));
      const time = amount(1000 * all.reduce((sum, [start, end]) => sum + end - start, 0), "nanoseconds");
      const textContent = `${all.length} ${name}${all.length === 1 ? "" : "s"}, ${time}`;
      Object.assign(byId(kind), { hidden: false, textContent, onclick: () => change({ range: this.rangeOf(longest) }) });
      byId("incident").hidden = false;
    }
    this.canvas.onmousemove = (event) => this.describe(this.incidentAt(event));
    this.canvas.onmouseleave = () => this.describe();
  },

  listen() {
    const { first, times, markers } = data.timeline;
    this.listenToIncidents();
    this.start = first ? times[0] / 1e6 : 0;
    this.end = Math.max(data.duration / 1e9, times.at(-1) / 1e6 + 1e-6, ...markers.slice(-1).map((last) => last[2] / 1e6));
    byId("time").hidden = false;
    byId("untimed").textContent = first ? "Earlier samples have no timestamps, and are in no range." : "";
    byId("markers").append(...markers.slice(0, MAX_MARKER_BUTTONS).map(this.markerButton, this));
    this.fields.forEach((field, at) => {
      field.placeholder = [this.start, this.end][at].toFixed(2);
      field.oninput = () => {
        const range = Object.assign([null, null], state.range);
        if (!Number.isNaN(secondsIn(field))) range[at] = secondsIn(field);
        change({ range: range.some((end) => end !== null) ? range : null }, field);
      };
    });
    const rangeTo = (event) => [this.dragged, this.timeAt(event)].sort((a, b) => a - b);
    this.canvas.onpointerdown = (event) => {
      this.dragged = this.timeAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => this.dragged !== null && this.draw(rangeTo(event));
    this.canvas.onpointerup = (event) => {
      if (this.dragged === null) return;
      const [range, incident] = [rangeTo(event), event.offsetY < 3 * MARK + REACH && this.incidentAt(event)];
      this.dragged = null;
      change({ range: this.xOf(range[1]) - this.xOf(range[0]) > 2 ? range : incident ? this.rangeOf(incident) : null });
    };
  },
};
