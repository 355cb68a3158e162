// A dump: the deadlocks of all processes first, and then each process's other threads and its tasks.

const OPEN_STACKS = 12;

/** Spells out control characters and direction overrides, as the agent does in a profile. */
function visible(text) {
  const escaped = (each) => {
    const digits = each.codePointAt(0).toString(16);
    const [letter, length] = digits.length <= 2 ? ["x", 2] : digits.length <= 4 ? ["u", 4] : ["U", 8];
    return `\\${{ "\n": "n", "\r": "r", "\t": "t" }[each] ?? letter + digits.padStart(length, "0")}`;
  };
  return String(text).replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, escaped);
}

const calledBy = (thread) => (thread.id ? `Thread ${thread.id}` : "Task") + (thread.name === null ? "" : ` "${visible(thread.name)}"`);

function threadOf(thread, open) {
  const facts = [
    thread.state && thread.state + (thread.waited === undefined ? "" : ` for ${thread.waited.toFixed(2)} s`),
    thread.gil && "holds the GIL",
    thread.waits_for && `waits for ${thread.waits_for}${thread.waits_on ? ` ${thread.waits_on}` : ""}`,
    (thread.held_by || thread.held_in) && `held by ${thread.held_by ?? "another thread"}${thread.held_in ? ` in ${thread.held_in}` : ""}`,
    thread.awaited_by && `awaited by "${thread.awaited_by}"`,
    thread.age !== undefined && `in flight for ${thread.age.toFixed(2)} s`,
  ];
  const labels = Object.entries(thread.labels).map(([key, value]) => `${key}=${value}`).join(", ");
  const frame = (each) => element("li", {}, visible(each.function), " ", faint(visible(each.file + (each.line ? `:${each.line}` : ""))));
  const inside = thread.frames.length ? ` in ${visible(thread.frames[0].function)}` : "";
  const summary = element("summary", {}, element("strong", {}, calledBy(thread)), `${inside}: ${visible(facts.filter(Boolean).join(", "))} `, faint(visible(labels)));
  return element("details", { open }, summary, element("ol", {}, ...thread.frames.map(frame)));
}

function showThreads(processes) {
  const deadlocks = processes.flatMap(({ pid, deadlocks = [], threads }) => deadlocks.map((cycle) => element("div", { className: "console-deadlock" },
    element("h2", { className: "console-bad" }, `Deadlock in process ${pid}: ${cycle.length > 1 ? `${cycle.length} threads wait for each other` : "a thread waits for itself"}`),
    ...cycle.map((id) => threadOf(threads.find((each) => each.id === id), true)))));
  let opened = 0;
  const others = processes.map(({ pid, python, error, deadlocks = [], threads = [], tasks = [] }) => {
    const rest = [...threads.filter((each) => !deadlocks.flat().includes(each.id)), ...tasks];
    const sizes = [python && `Python ${python}`, !error && counted(threads.length, "thread"), tasks.length && counted(tasks.length, "task")];
    return element("div", {}, element("h2", {}, `Process ${pid} `, faint(sizes.filter(Boolean).join(", "))),
      ...(error ? [paragraph("console-bad", visible(error))] : []),
      ...rest.map((each) => threadOf(each, each.waits_for !== "work" && opened++ < OPEN_STACKS)));
  });
  part("threads").replaceChildren(...deadlocks, ...others, ...(processes.length ? [] : [paragraph("", "There was no target, and so no thread.")]));
}
