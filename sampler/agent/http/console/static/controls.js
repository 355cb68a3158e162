// The controls that lead to other views, and the console's start.

const isRange = (range) => range && !range.includes(null);
const ranges = [0, 1].map((side) => (isRange(shown.ranges?.[side]) ? shown.ranges[side] : null)); // this one, and the earlier
const isKnownType = !shown.failure || agent.types.some((each) => each.type === shown.type);
const chosenType = (isKnownType && shown.type) || agent.mode;
const pid = shown.failure ? null : shown.link?.pid;
const fields = [[part("since"), part("until")], [part("before-since"), part("before-until")]];
const filled = new Map(); // the exact time behind each field, which shows only whole seconds

const rangeParameters = ([since, until], prefix = "") => ({ [`${prefix}since`]: since, [`${prefix}until`]: until });
const showRange = (range, type = chosenType) => go({ type, ...rangeParameters(range), pid });
const comparedWith = (range) => ({ ...laterSide, ...rangeParameters(range, "before_") });
const justBefore = (shift) => ranges[0].map((time) => time - shift);

function fill(side, range) {
  fields[side].forEach((field, end) => {
    field.value = range ? clock.bare(range[end]) : "";
    filled.set(field, range && { text: field.value, time: range[end] });
  });
}

const typedRange = (side) => fields[side].map((field) => (filled.get(field)?.text === field.value ? exact(filled.get(field).time) : clock.typed(field.value, agent.now)));

function showTimes() {
  fill(0, ranges[0]);
  // What the agent has refused stays in the fields, to be corrected.
  shown.typed?.forEach((text, end) => (fields[0][end].value = /^\d{4}-.*Z$/.test(text) && Date.parse(text) ? clock.bare(Date.parse(text) / 1000) : text));
  fill(1, ranges[1] ?? (ranges[0] && justBefore(ranges[0][1] - ranges[0][0])));
  part("before-zone").textContent = part("zone").selectedOptions[0].textContent;
  showStatus();
  showNotes();
  storeChart.draw();
}

function showNotes() {
  const notes = (shown.notes ?? []).map((text) => paragraph("console-warning", text));
  const cause = shown.trigger ? `Flight recording: ${shown.trigger}. ` : "";
  if (shown.failure) {
    const without = shown.link && Object.keys(laterSide).length < Object.keys(shown.link).length;
    const ways = [linkTo("Show the latest samples", {}), ...(without ? [linkTo("Show the range without comparing", laterSide)] : [])];
    notes.push(paragraph("console-failure", shown.failure.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ". "), "You can also drag on the chart.", ...ways));
  } else if (shown.processes) {
    const again = (text, parameters) => element("a", { href: addressOf(parameters, "threads") }, text);
    const late = shown.link?.recording.includes("_stall-dump-") ? " A short stall was over by then: its profile in Recordings has it." : "";
    notes.push(paragraph("", `${cause}Threads at ${clock.text(shown.taken)}.${late}`, again("Look now", {}), again("Look now, with tasks", { tasks: "1" })));
  } else if (ranges[1]) {
    notes.push(paragraph("", `${cause}Compared with ${clock.range(...ranges[1])}.`, linkTo("Stop comparing", laterSide)));
  } else if (cause) {
    notes.push(paragraph("", cause));
  }
  if (pid) notes.push(paragraph("", `Only process ${pid}. The count of samples under the title is that of all targets.`, linkTo("Show all", only((key) => key !== "pid"))));
  part("notes").replaceChildren(...notes);
}

function offerDownloads() {
  const file = (text, link, format) => element("a", { href: base + queryOf({ ...link, format }), download: "" }, text);
  const files = (shown.formats ?? []).map((format) => file(format, laterSide, format));
  const changes = ranges[1] ? [paragraph("", "This comparison as", file("html", shown.link, "html"))] : [];
  part("download").append(...changes, paragraph("", shown.processes ? "These threads as" : `${ranges[1] ? "The later" : "This"} range, with no filter, as`, ...files));
  opener("download").hidden = !files.length;
}

function offerComparisons() {
  opener("compare").hidden = !ranges[0] || Boolean(shown.failure && !ranges[1]);
  if (!ranges[0]) return;
  const length = ranges[0][1] - ranges[0][0];
  const shifts = [["just before", length], ...[["an hour before", HOUR], ["a day before", DAY]].filter(([, shift]) => shift >= length)];
  part("shifts").append("With the time", ...shifts.map(([text, shift]) => linkTo(text, comparedWith(justBefore(shift).map(exact)))));
  part("compare").onsubmit = (event) => {
    event.preventDefault();
    go(comparedWith(typedRange(1)));
  };
}

function offerRanges() {
  const latest = [["1 min", "1m"], ["15 min", "15m"], ["1 h", "1h"], ["1 day", "1d"]];
  part("latest").prepend(faint("Last"), ...latest.map(([text, since]) => linkTo(text, { type: chosenType, since: sinceFor(since), pid })));
  part("live").href = addressOf({}, "threads");
  part("range").onsubmit = (event) => {
    event.preventDefault();
    showRange(typedRange(0));
  };
  part("type").onchange = ({ target: { value: type } }) => {
    const kindOf = (name) => agent.types.find((each) => each.type === name)?.kind;
    if (shown.link?.recording && !shown.is_alone && kindOf(type) === kindOf(chosenType)) go({ recording: shown.link.recording, type, pid });
    else go({ type, ...rangeParameters(typedRange(0)), ...(ranges[1] && rangeParameters(ranges[1].map(exact), "before_")), pid });
  };
}

/** A minute ago is just out of the default flight recorder's reach, which is all that no range asks for. */
const sinceFor = (since) => (since === "1m" && agent.flight === MINUTE && chosenType.startsWith(agent.mode) ? null : since);

const opener = (name) => document.querySelector(`[aria-controls=console-${name}]`);

function listenToPanels() {
  const openers = ["agent", "compare", "download", "recordings"].map(opener);
  for (const pressed of openers) {
    pressed.onclick = () => {
      for (const each of openers) {
        each.ariaExpanded = each === pressed && each.ariaExpanded !== "true";
        byId(each.getAttribute("aria-controls")).hidden = each.ariaExpanded !== "true";
      }
      storeChart.draft = null;
      storeChart.draw();
    };
  }
}

function listenToChart() {
  const side = () => (part("compare").hidden ? 0 : 1);
  storeChart.listen(
    (range) => fill(side(), range ?? ranges[side()]),
    (range) => (side() ? go(comparedWith(range.map(exact))) : showRange(range.map(exact))),
  );
  const zoom = (isZoomed) => {
    const ends = ranges.filter(Boolean).flat();
    const margin = Math.max((Math.max(...ends) - Math.min(...ends)) / 2, MINUTE);
    storeChart.zoomed = isZoomed && ends.length ? [Math.min(...ends) - margin, Math.max(...ends) + margin] : null;
    part("zoom").ariaPressed = Boolean(storeChart.zoomed);
    storeChart.load();
  };
  part("zoom").hidden = !ranges[0];
  part("zoom").onclick = () => zoom(preference("zoom", storeChart.zoomed ? "" : "1"));
  zoom(preference("zoom"));
}

function startConsole() {
  pinAddress();
  part("top").classList.toggle("console-alone", Boolean(shown.is_alone));
  if (shown.is_alone) document.title = `${shown.processes ? "Threads" : "No profile"} · stillframe`;
  if (shown.processes) showThreads(shown.processes);
  const local = Intl.DateTimeFormat().resolvedOptions().timeZone;
  part("zone").append(element("option", { value: "utc" }, "UTC"));
  if (local !== "UTC") part("zone").append(element("option", { value: "local", selected: clock.isLocal }, local));
  part("zone").onchange = ({ target }) => {
    clock.isLocal = preference("zone", target.value) === "local";
    showTimes();
  };
  // A letter that is typed into a list chooses from it, and is none of the page's shortcuts.
  for (const list of [part("type"), part("zone")]) list.onkeydown = (event) => event.stopPropagation();
  showTimes();
  offerRanges();
  offerComparisons();
  offerDownloads();
  listenToPanels();
  if (!isServed) {
    // A page that was saved as a file has no agent behind it.
    for (const each of part("top").children) each.hidden = ![part("notes"), part("threads")].includes(each);
    return;
  }
  listenToChart();
  setTimeout(refreshStatus, 1000 * STATUS_PERIOD);
  // Back can restore the page as it was left, with the fields and the chart showing where the reader went.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    [storeChart.draft, part("type").value] = [null, chosenType];
    showTimes();
  });
}

startConsole();
