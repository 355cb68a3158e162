// The chart of a heap profile, which draws the heap and the resident size over time.

const memory = {
  canvas: byId("sizes"),
  history: null,

  xOf(step) {
    return (this.history.times[step] / this.history.times.at(-1)) * (this.canvas.clientWidth - 1);
  },

  draw() {
    const context = contextOf(this.canvas);
    const { times, live, resident } = this.history;
    const floor = this.canvas.clientHeight - AXIS;
    const highest = Math.max(...live, ...resident, 1);
    const trace = (sizes) => {
      context.beginPath();
      sizes.forEach((size, step) => context.lineTo(this.xOf(step), floor - ((floor - 2) * size) / highest));
    };
    trace(live);
    context.lineTo(this.xOf(times.length - 1), floor);
    context.lineTo(this.xOf(0), floor);
    context.fillStyle = styleColor("--bar");
    context.fill();
    trace(resident);
    context.strokeStyle = styleColor("--accent");
    context.lineWidth = 1.5;
    context.stroke();
    drawAxis(context, 0, times.at(-1) / 1000, floor);
    context.fillText(amount(highest, "bytes"), 2, 7);
  },

  /** Gives the sizes at this step or, without one, the highest. */
  describe(step) {
    const { times, live, resident } = this.history;
    const sizeOf = (sizes) => amount(step === undefined ? Math.max(...sizes) : sizes[step], "bytes");
    byId("sizes-when").textContent = step === undefined ? "Highest point:" : `At ${(times[step] / 1000).toFixed(2)} s:`;
    byId("sizes-heap").textContent = `heap about ${sizeOf(live)}`;
    byId("sizes-resident").textContent = `resident ${sizeOf(resident)}`;
  },

  listen() {
    const { times = [], live = [], resident = [] } = data.facts?.heap?.history ?? {};
    if (!(times.at(-1) > 0) || live.length !== times.length || resident.length !== times.length) return;
    this.history = { times, live, resident };
    byId("memory").hidden = false;
    this.canvas.onmousemove = ({ offsetX }) => {
      const distances = times.map((_, step) => Math.abs(this.xOf(step) - offsetX));
      this.describe(distances.indexOf(Math.min(...distances)));
    };
    this.canvas.onmouseleave = () => this.describe();
    this.describe();
  },
};
