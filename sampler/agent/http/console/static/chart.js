// The chart of the store, stacked by endpoint, on which a range is chosen.

const [CHART_TOP, CHART_AXIS, SHORTEST_DRAG] = [16, 16, 4]; // pixels

const storeChart = {
  canvas: part("chart"),
  answer: null,
  zoomed: null, // the range that is charted, unless that is the whole store
  draft: null, // a range that is being chosen
  pointed: null, // the time under the pointer
  round: 0,

  async load() {
    const round = ++this.round;
    let wait = 1;
    try {
      const [since, until] = this.zoomed?.map(exact) ?? [];
      const type = agent.types.some((each) => each.type === chosenType) ? chosenType : null;
      const answer = document.hidden ? null : await ask("chart", { type, since, until });
      if (round !== this.round) return;
      if (answer) [this.answer, wait] = [answer, answer.wait];
      if (answer) this.describe();
      this.draw();
    } catch (error) {
      [part("progress").textContent, wait] = [`The chart cannot be updated: ${error.message}`, STATUS_PERIOD];
    }
    setTimeout(() => round === this.round && this.load(), 1000 * wait);
  },

  color(series) {
    const endpoint = this.answer.series[series];
    return `--console-${endpoint ? series : endpoint === "" ? "none" : "others"}`;
  },

  nameOf(series) {
    return (this.answer.series[series] ?? "others") || "no endpoint";
  },

  /** Time per second is a number of cores, or of threads if it includes waiting. */
  rateOf(value) {
    const { unit, is_state } = this.answer;
    const number = (each) => Number(each.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 6 });
    if (is_state) return amount(value, unit);
    if (unit === "nanoseconds" && this.isSampled()) return `${number(value / 1e9)} ${/cpu/.test(chosenType) ? "cores" : "threads"}`;
    return `${["nanoseconds", "bytes"].includes(unit) ? amount(value, unit) : number(value) + (unit === "count" ? "" : ` ${unit}`)}/s`;
  },

  describe() {
    const { series, columns, files, unread, unreadable, is_reading } = this.answer;
    const key = (text, className, color) => {
      const swatch = element("i", { className });
      if (color) swatch.style.background = `var(${color})`;
      return element("span", { title: text, className: color ? "" : "faint" }, swatch, text);
    };
    const used = [...Array(series.length + 1).keys()].filter((at) => columns.some((column) => column?.[at] > 0));
    const hasOneMode = agent.types.every(({ kind }) => kind === agent.mode || !this.isSampled(kind));
    const gapName = this.isSampled() && hasOneMode ? "no agent or no target" : `no ${chosenType} profile`;
    const marks = [key("idle", "console-idle"), this.gaps().length && key(gapName, "console-gap"), triggered().length && key("recording", "console-triggered")];
    part("legend").replaceChildren(...used.map((at) => key(this.nameOf(at), "", this.color(at))), ...marks.filter(Boolean));
    const lacks = [
      unread && `${unread.toLocaleString("en")} of ${counted(files, "file")} ${is_reading ? "not yet read" : "not read (zoom in for those)"}; pale is estimated.`,
      unreadable && `${counted(unreadable, "file")} cannot be read.`,
    ];
    part("progress").textContent = lacks.filter(Boolean).join(" ");
  },

  isSampled: (type = chosenType) => /^(cpu|wall|gil)/.test(type),

  xOf(time) {
    return ((time - this.answer.since) / (this.answer.until - this.answer.since)) * this.canvas.clientWidth;
  },

  timeAt({ clientX }) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return this.answer.since + Math.min(Math.max((clientX - left) / width, 0), 1) * this.step() * this.answer.columns.length;
  },

  step() {
    return (this.answer.until - this.answer.since) / this.answer.columns.length;
  },

  /** After the last file comes time that is not a gap, as its period has not ended. */
  gaps() {
    const end = agent.targets.length ? this.answer.pending_from : Infinity;
    return this.answer.gaps.map(([since, until]) => [since, Math.min(until, end)]).filter(([since, until]) => until - since > 0.05);
  },

  draw() {
    if (!this.answer || !this.canvas.clientWidth) return;
    const context = contextOf(this.canvas);
    const [width, floor] = [this.canvas.clientWidth, this.canvas.clientHeight - CHART_AXIS];
    const style = getComputedStyle(this.canvas);
    const paint = (color) => (context.fillStyle = style.getPropertyValue(color));
    const band = ([since, until], top, height) => context.fillRect(this.xOf(since), top, Math.max(this.xOf(until) - this.xOf(since), 1), height);
    const { columns, estimated, since, until } = this.answer;
    const peak = Math.max(...columns.map(totalOf));
    const edge = (at) => Math.round((at * width * devicePixelRatio) / columns.length) / devicePixelRatio;

    paint("--ink");
    context.fillRect(0, floor - 2, Math.min(this.xOf(this.answer.pending_from), width), 2);
    columns.forEach((column, at) => {
      context.globalAlpha = estimated.includes(at) ? 0.55 : 1;
      let y = floor - 2;
      if (!column && estimated.includes(at)) {
        paint("--rule");
        context.fillRect(edge(at), CHART_TOP, edge(at + 1) - edge(at), y - CHART_TOP);
      }
      column?.forEach((value, series) => {
        const height = peak ? (value / peak) * (floor - 2 - CHART_TOP) : 0;
        paint(this.color(series));
        context.fillRect(edge(at), (y -= height), edge(at + 1) - edge(at), height);
      });
    });
    context.globalAlpha = 1;
    for (const gap of this.gaps()) {
      paint("--paper");
      band(gap, CHART_TOP, floor - CHART_TOP);
      context.fillStyle = hatching(context, styleColor("--faint"));
      band(gap, CHART_TOP, floor - CHART_TOP);
    }

    const isEarlier = !part("compare").hidden;
    for (const [range, color] of [[(isEarlier && this.draft) || ranges[1], "--faint"], [(!isEarlier && this.draft) || ranges[0], "--accent"]]) {
      if (!range || range[1] < since || range[0] > until) continue;
      paint(color);
      for (const end of range) context.fillRect(Math.min(Math.max(this.xOf(end) - 1, 0), width - 2), CHART_TOP, 2, floor - CHART_TOP);
      band(range, CHART_TOP, 3);
      context.globalAlpha = 0.16;
      band(range, CHART_TOP, floor - CHART_TOP);
      context.globalAlpha = 1;
    }

    paint("--grew");
    for (const each of triggered()) context.fill(new Path2D(`M${this.xOf(each.until) - 5} ${CHART_TOP} h10 l-5 9 z`));
    paint("--faint");
    const zone = clock.zoneAt(until);
    const room = width - context.measureText(zone).width;
    context.fillText(zone, room, floor + CHART_AXIS / 2 + 1);
    for (const [time, label] of ticksBetween(since, until, width / 90)) {
      if (this.xOf(time) + context.measureText(label).width + 12 > room) break;
      context.fillRect(this.xOf(time), floor, 1, CHART_AXIS - 4);
      context.fillText(label, this.xOf(time) + 4, floor + CHART_AXIS / 2 + 1);
    }
    if (this.draft || this.pointed !== null) paint("--ink");
    context.fillText(this.caption(peak, width), 0, CHART_TOP / 2 - 1);
  },

  caption(peak, width) {
    const { since, until, columns } = this.answer;
    if (this.draft) return `${clock.range(...this.draft)}, ${lengthOf(this.draft[1] - this.draft[0])}`;
    if (this.pointed === null) {
      const scope = `${this.zoomed ? "Zoomed" : "Whole store"}, ${width < 700 ? lengthOf(until - since) : clock.range(since, until)}`;
      return peak ? `${scope}. Peak: ${this.rateOf(peak)}` : scope;
    }
    const at = Math.min(Math.floor((this.pointed - since) / this.step()), columns.length - 1);
    const parts = (columns[at] ?? []).flatMap((value, series) => (value ? [`${this.nameOf(series)} ${Math.round((100 * value) / totalOf(columns[at]))}%`] : []));
    const isEstimate = this.answer.estimated.includes(at);
    let what = parts.length ? `${isEstimate ? "about " : ""}${this.rateOf(totalOf(columns[at]))}: ${parts.join(", ")}` : "idle";
    if (!columns[at]) what = isEstimate ? "not read" : "not stored yet";
    if (this.gaps().some(([first, last]) => first <= this.pointed && this.pointed <= last)) what = "no data";
    return `${clock.text(this.pointed)}  ${what}`;
  },

  /** `onDraft` is told of a range while it is being chosen, and `onChoice` when it has been. */
  listen(onDraft, onChoice) {
    let anchor = null;
    const propose = (range) => {
      onDraft((this.draft = range));
      this.draw();
    };
    this.canvas.onpointerdown = (event) => {
      if (!this.answer || event.button) return;
      anchor = { x: event.clientX, time: this.timeAt(event) };
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => {
      if (!this.answer) return;
      this.pointed = this.timeAt(event);
      const isDrag = anchor && Math.abs(event.clientX - anchor.x) >= SHORTEST_DRAG;
      if (isDrag) propose([anchor.time, this.pointed].sort((one, other) => one - other));
      else this.draw();
    };
    this.canvas.onpointerup = (event) => {
      if (!anchor) return;
      const column = Math.min(anchor.time, this.answer.until - this.step());
      const isDrag = this.draft && Math.abs(event.clientX - anchor.x) >= SHORTEST_DRAG;
      anchor = null;
      // A tap shows what a pointer would by hovering, as a finger that scrolls the page often lands here.
      if (isDrag || event.pointerType !== "touch") onChoice(isDrag ? this.draft : [column, column + this.step()]);
    };
    this.canvas.onpointercancel = () => propose((anchor = null));
    this.canvas.onpointerleave = () => {
      this.pointed = null;
      this.draw();
    };
    this.canvas.onkeydown = (event) => {
      if (!this.answer || event.altKey || event.ctrlKey || event.metaKey) return;
      const { since, until } = this.answer;
      const [first, last] = this.draft ?? ranges[part("compare").hidden ? 0 : 1] ?? ranges[0] ?? [until - 4 * this.step(), until];
      const by = { ArrowLeft: -4, ArrowRight: 4 }[event.key] * this.step();
      const moved = Math.max(Math.min(by, until - last), since - first);
      if (by && event.shiftKey) propose([Math.max(Math.min(first + by, last - this.step()), since), last]);
      else if (by) propose([first + moved, last + moved]);
      else if (event.key === "Home") propose([since, until]);
      else if (event.key === "Escape") propose(null);
      else if (event.key !== "Enter" || !this.draft) return;
      else {
        preference("focus", "chart"); // so that the next view can be stepped on from
        onChoice(this.draft);
      }
      event.preventDefault();
    };
    if (preference("focus")) this.canvas.focus();
    preference("focus", "");
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    new MutationObserver(() => this.draw()).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  },
};

const totalOf = (column) => column?.reduce((sum, value) => sum + value, 0) ?? 0;

function hatching(context, color) {
  const tile = element("canvas", { width: 6, height: 6 }).getContext("2d");
  Object.assign(tile, { fillStyle: color, globalAlpha: 0.6 });
  for (let at = 0; at < 6; at++) tile.fillRect(at, 5 - at, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}
