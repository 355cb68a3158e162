// Times as text, in UTC or in the browser's zone. Elsewhere they are seconds since the epoch.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];

const clock = {
  isLocal: preference("zone") === "local",

  offsetAt(time) {
    return this.isLocal ? -60 * new Date(1000 * time).getTimezoneOffset() : 0;
  },

  zoneAt(time) {
    const offset = this.offsetAt(time);
    return offset ? `UTC${offset < 0 ? "-" : "+"}${exact(Math.abs(offset)).slice(11, 16)}` : "UTC";
  },

  /** As 2026-03-01 14:30:00, for where the zone stands beside it. */
  bare(time) {
    return exact(Math.floor(time) + this.offsetAt(time)).slice(0, 19).replace("T", " ");
  },

  text(time) {
    return `${this.bare(time)} ${this.zoneAt(time)}`;
  },

  range(since, until) {
    const [first, last] = [this.bare(since), this.text(until)];
    if (this.zoneAt(since) !== this.zoneAt(until)) return `${this.text(since)} to ${last}`;
    return `${first} to ${first.slice(0, 10) === last.slice(0, 10) ? last.slice(11) : last}`;
  },

  /** The agent would take a time with no offset to be in its own zone. What is not a date or a time is left to it. */
  typed(text, now) {
    const [, day, hour, rest] = text.trim().toLowerCase().match(/^(\d{4}-\d\d-\d\d|today|yesterday)?[t ]*(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?))?$/) ?? [];
    if (!day && !hour) return text.trim();
    const date = /\d/.test(day ?? "") ? day : this.bare(now - (day === "yesterday" ? DAY : 0)).slice(0, 10);
    const spelled = `${date}T${(hour ?? "0").padStart(2, "0")}${rest ?? ":00"}`;
    const time = Date.parse(spelled + (this.isLocal ? "" : "Z")) / 1000;
    // JavaScript takes 30 February for a day in March. The agent refuses it, and says why.
    return Number.isNaN(time) || !this.bare(time).startsWith(date) ? text.trim() : exact(time);
  },
};

function exact(time) {
  return new Date(Math.round(1000 * time)).toISOString();
}

function lengthOf(seconds) {
  const [size, name] = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"]].find(([least]) => seconds >= least) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(1))} ${name}`;
}

/** Round times between two others, at most `most` of them, each with its label. */
function ticksBetween(since, until, most) {
  const steps = [1, 2, 5, 10, 30, MINUTE, 120, 300, 600, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
  const rough = (until - since) / most;
  const step = steps.find((each) => each >= rough) ?? DAY * Math.ceil(rough / DAY);
  const ticks = [];
  for (let local = Math.ceil((since + clock.offsetAt(since)) / step) * step; local - clock.offsetAt(until) < until; local += step) {
    const time = local - clock.offsetAt(local - clock.offsetAt(since));
    const text = clock.bare(time);
    const day = new Date(`${text.slice(0, 10)}T00:00Z`).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
    ticks.push([time, text.endsWith("00:00:00") ? day : text.slice(11, step < MINUTE ? 19 : 16)]);
  }
  return ticks;
}
