// Whom the agent watches, its health, and its flight recordings.

const SHOWN_SERVICES = 3;
const MARKS = { good: "✓", limited: "!", bad: "✗", untried: "…" };
const STATUS_PERIOD = 10; // seconds

let agent = shown.status;
let silence = null; // why the agent's last answer did not come

const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const paragraph = (className, ...children) => element("p", { className }, ...children);
const unlisted = (count, listed, where) => (count > listed.length ? [paragraph("faint", `${count - listed.length} more are ${where}.`)] : []);

const triggered = () => agent.recordings.filter((each) => !each.is_view);

function watching() {
  if (!agent.targets.length) return [element("strong", {}, "No target."), " Waiting for a Python process that matches."];
  const services = new Map();
  for (const each of agent.targets) services.set(each.service, [...(services.get(each.service) ?? []), each]);
  const named = [...services].slice(0, SHOWN_SERVICES).flatMap(([service, [first, ...others]], at) => {
    const program = first.program === service ? "" : `${first.program}, `;
    return [at ? ", " : "", element("strong", {}, service), ` (${program}pid ${first.pid}${others.length ? ` and ${others.length} more` : ""})`];
  });
  const rest = services.size > SHOWN_SERVICES || agent.target_count > agent.targets.length ? `, ${agent.target_count} processes in all` : "";
  const times = agent.targets.map((each) => each.since);
  const isTogether = Math.max(...times) - Math.min(...times) < 2;
  return ["Watching ", ...named, `${rest}${isTogether ? "" : ", the first"} since ${clock.text(Math.min(...times))}`];
}

/** Leaves an element alone while its text is the same, so that a refresh takes neither the focus nor a selection. */
function update(name, children) {
  const made = element("div", {}, ...children);
  if (made.textContent !== part(name).textContent) part(name).replaceChildren(...made.childNodes);
}

function showStatus() {
  const health = silence ? [{ part: "agent", state: "bad", text: `It does not answer (${silence}). What is shown is from ${clock.text(agent.now)}.` }] : agent.health;
  const mark = (each) => element("span", { className: `console-${each.state}` }, `${MARKS[each.state]} ${each.part}`);
  const line = (each) => paragraph("", element("strong", {}, mark(each), ": "), each.text);
  const target = (each) => paragraph("", element("strong", {}, each.service), ` ${each.program === each.service ? "" : `${each.program}, `}pid ${each.pid}, watched since ${clock.text(each.since)}`,
    " ", linkTo("its samples", { ...laterSide, ...(shown.processes && { recording: null }), pid: String(each.pid) }), " · ", element("a", { href: addressOf({ pid: String(each.pid) }, "threads") }, "its threads"));
  update("watching", watching());
  update("started", [`Agent up since ${clock.text(agent.started)}`]);
  update("health", health.map(mark));
  update("troubles", health.filter((each) => ["bad", "limited"].includes(each.state)).map(line));
  update("agent", [...health.map(line), ...agent.targets.map(target), ...unlisted(agent.target_count, agent.targets, "watched")]);
  showRecordings();
  const types = new Set([...agent.types.map((each) => each.type), chosenType]);
  update("type", [...types].map((type) => element("option", { value: type, selected: type === chosenType }, type)));
}

function showRecordings() {
  const row = (each) => paragraph("",
    linkTo(each.is_dump ? clock.text(each.since) : clock.range(each.since, each.until), { recording: each.name }),
    ` ${each.is_dump ? "threads" : "profile"}: `, each.is_view ? faint(each.trigger) : element("strong", {}, each.trigger));
  const none = paragraph("faint", "Nothing has been triggered. The flight recorder is saved when a target crashes, on SIGUSR1, and by --trigger-cpu and --trigger-hang.");
  const count = triggered().length;
  update("recordings", [...(count ? [] : [none]), ...agent.recordings.map(row), ...unlisted(agent.recording_count, agent.recordings, "in the store's flight/")]);
  const isCut = count === agent.recordings.length && agent.recording_count > count;
  document.querySelector("[aria-controls=console-recordings]").textContent = `Recordings${count ? ` (${count}${isCut ? "+" : ""})` : ""}`;
}

async function refreshStatus() {
  try {
    if (!document.hidden) [agent, silence] = [(await ask("status")) ?? agent, null];
  } catch (error) {
    silence = error.message;
  }
  showStatus();
  setTimeout(refreshStatus, 1000 * STATUS_PERIOD);
}
