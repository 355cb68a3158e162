// The timeline, which draws samples, markers and long garbage collections over time. Only a profile with timestamps has one.

const BAR = 4; // pixels
const MARKER_BAND = 10;
const MAX_MARKER_BUTTONS = 200;
const REACH = 4; // pixels; a collection this near to the pointer is described

const timeline = {
  canvas: byId("timeline"),
  start: 0,
  end: 0,
  bars: null,
  dragged: null,

  /** For each bar, the weight of all samples that are not set aside, and of those that the labels select. */
  count({ misses, withoutIdle }) {
    const length = Math.max(Math.min(this.canvas.clientWidth / BAR, ((this.end - this.start) * 1e6) / (4 * data.timeline.period)), 1);
    const [all, selected] = [0, 1].map(() => new Float64Array(Math.floor(length)));
    const perSecond = all.length / (this.end - this.start);
    for (let sample = data.timeline.first; sample < data.stacks.length; sample++) {
      if (withoutIdle && idleSets.has(data.labels[sample])) continue;
      const [from, to] = intervalOf(sample).map((time) => (time - this.start) * perSecond);
      for (let bar = Math.max(Math.floor(from), 0); bar < Math.min(to, all.length); bar++) {
        const weight = (data.weights[sample] * (Math.min(to, bar + 1) - Math.max(from, bar))) / (to - from);
        all[bar] += weight;
        if (!misses[data.labels[sample]].length) selected[bar] += weight;
      }
    }
    return { all, selected };
  },

  xOf(time) {
    return ((time - this.start) / (this.end - this.start)) * this.canvas.clientWidth;
  },

  timeAt({ offsetX }) {
    const share = Math.min(Math.max(offsetX / this.canvas.clientWidth, 0), 1);
    return Number((this.start + share * (this.end - this.start)).toFixed(4));
  },

  show(bars) {
    this.bars = bars;
    [byId("from").value, byId("to").value] = state.range ?? ["", ""];
    this.draw(state.range);
  },

  draw(range) {
    const context = contextOf(this.canvas);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const highest = this.bars.all.reduce((most, weight) => Math.max(most, weight), 1);
    const floor = height - AXIS;
    for (const [weights, color] of [[this.bars.all, styleColor("--rule")], [this.bars.selected, categoryColor(0)]]) {
      context.fillStyle = color;
      weights.forEach((weight, bar) => {
        const step = width / weights.length;
        context.fillRect(bar * step, floor, step - 1, (-(floor - MARKER_BAND) * weight) / highest);
      });
    }
    context.fillStyle = styleColor("--collector");
    for (const [start, end] of data.timeline.collections) {
      const x = Math.min(this.xOf(start / 1e6), width - 2);
      context.fillRect(x, MARKER_BAND - 6, Math.max(this.xOf(end / 1e6) - x, 2), 5);
    }
    context.fillStyle = styleColor("--accent");
    for (const [, start, end] of data.timeline.markers) {
      const x = Math.min(this.xOf(start / 1e6), width - 2);
      context.fillRect(x, 0, 2, MARKER_BAND - 2);
      context.fillRect(x, 0, this.xOf(end / 1e6) - x, 3);
    }
    if (range) {
      context.globalAlpha = 0.2;
      context.fillRect(this.xOf(range[0]), 0, this.xOf(range[1]) - this.xOf(range[0]), floor);
      context.globalAlpha = 1;
    }
    drawAxis(context, this.start, this.end, floor);
  },

  /** A button that selects the marker's interval or, for an instant, the time until the next marker. */
  markerButton([name, start, end, payload], at, markers) {
    const until = end > start ? end : (markers.slice(at + 1).find((next) => next[1] > start)?.[1] ?? this.end * 1e6 + 1);
    const title = `${name} at ${(start / 1e6).toFixed(3)} s ${payload === "{}" ? "" : payload}`;
    const length = end > start ? [" ", faint(amount(1000 * (end - start), "nanoseconds"))] : [];
    return element("button", { title, onclick: () => change({ range: [start / 1e6, until / 1e6] }) }, name, ...length);
  },

  collectionAt({ offsetX }) {
    const distance = ([start, end]) => Math.max(this.xOf(start / 1e6) - offsetX, offsetX - this.xOf(end / 1e6));
    return data.timeline.collections.filter((each) => distance(each) < REACH).sort((a, b) => distance(a) - distance(b))[0];
  },

  /** Says what this collection was or, without one, how many there are. A mark runs only from sample to sample. */
  describe(collection) {
    const { collections } = data.timeline;
    const time = (micros) => amount(1000 * micros, "nanoseconds");
    const all = collections.reduce((sum, [start, end]) => sum + end - start, 0);
    let text = `${collections.length} long garbage collection${collections.length === 1 ? "" : "s"}, ${time(all)}`;
    if (collection) {
      const [start, end, generation, thread] = collection;
      const parts = ["Garbage collection", generation && `generation ${generation}`, thread && `thread ${thread}`];
      text = `${parts.filter(Boolean).join(", ")}: at least ${time(end - start)}, from ${(start / 1e6).toFixed(3)} s`;
    }
    byId("collections").textContent = text;
    this.canvas.title = collection ? text : "";
  },

  listenToCollections() {
    const longest = data.timeline.collections.reduce((a, b) => (b[1] - b[0] > a[1] - a[0] ? b : a));
    byId("collections").hidden = false;
    byId("collections").onclick = () => change({ range: [longest[0] / 1e6, (longest[1] + 1) / 1e6] });
    this.canvas.onmousemove = (event) => this.describe(this.collectionAt(event));
    this.canvas.onmouseleave = () => this.describe();
    this.describe();
  },

  listen() {
    const { first, times, markers, collections } = data.timeline;
    if (collections.length) this.listenToCollections();
    this.start = first ? times[0] / 1e6 : 0;
    this.end = Math.max(data.duration / 1e9, times.at(-1) / 1e6 + 1e-6, ...markers.slice(-1).map((last) => last[2] / 1e6));
    byId("time").hidden = false;
    byId("untimed").textContent = first ? "Earlier samples have no timestamps, and are in no range." : "";
    byId("markers").append(...markers.slice(0, MAX_MARKER_BUTTONS).map(this.markerButton, this));
    [byId("from").placeholder, byId("to").placeholder] = [this.start, this.end].map((time) => time.toFixed(2));
    byId("from").onchange = byId("to").onchange = () => {
      const range = [Number(byId("from").value || this.start), Number(byId("to").value || this.end)];
      if (range[0] < range[1]) change({ range: byId("from").value || byId("to").value ? range : null });
    };
    const rangeTo = (event) => [this.dragged, this.timeAt(event)].sort((a, b) => a - b);
    this.canvas.onpointerdown = (event) => {
      this.dragged = this.timeAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => this.dragged !== null && this.draw(rangeTo(event));
    this.canvas.onpointerup = (event) => {
      if (this.dragged === null) return;
      const range = rangeTo(event);
      this.dragged = null;
      change({ range: this.xOf(range[1]) - this.xOf(range[0]) > 2 ? range : null });
    };
  },
};
