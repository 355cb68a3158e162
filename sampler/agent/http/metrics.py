"""The agent's figures, in Prometheus's text format."""

from collections.abc import Iterator

from stillframe.sampler.agent.daemon import Agent


def exposition(agent: Agent) -> str:
    return "".join(f"{line}\n" for line in _lines(agent))


def _lines(agent: Agent) -> Iterator[str]:
    counts, archive = agent.profiler.statistics, agent.archive
    for name, text, value in (
        ("samples_total", "Samples taken.", counts.taken),
        ("dropped_samples_total", "Samples that could not be trusted.", counts.dropped),
        ("held_seconds_total", "Time for which threads were stopped.", counts.held / 1e9),
        ("skipped_ticks_total", "Ticks skipped because holds were longer than --max-hold.", counts.skipped_ticks),
        ("unsampled_seconds_total", "Time for which no sample stands.", counts.unsampled / 1e9),
        ("cpu_seconds_total", "CPU time spent on sampling.", counts.cpu / 1e9),
        ("targets", "Processes that are followed.", len(agent.profiler.pids)),
        ("refused_targets_total", "Processes that could not be read.", counts.refusals),
        ("rate_hertz", "The rate that the budget allows.", agent.budget.rate),
        ("buffer_bytes", "Memory in the circular buffer.", counts.buffered),
        ("files_written_total", "Files put in the store.", archive.written),
        ("write_failures_total", "Failed writes to the store.", archive.failures),
        ("files_given_up_total", "Files that could not be written, and will not be tried again.", archive.lost),
        ("files_evicted_total", "Files deleted early because the volume was full.", archive.store.evicted),
    ):
        yield from _head(name, text)
        yield f"stillframe_{name} {value}"
    for name, text, key in (
        ("pushes_total", "Uploads that arrived.", "sent"),
        ("push_failures_total", "Tries that failed.", "failures"),
        ("pushes_given_up_total", "Uploads that will not be tried again.", "given_up"),
        ("spooled_uploads", "Uploads that wait on disk.", None),
    ):
        yield from _head(name, text)
        for spool in archive.spools:
            address = spool.backend.address.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
            yield f'stillframe_{name}{{backend="{address}"}} {spool.counts[key] if key else len(spool.waiting())}'
        yield from [f"stillframe_{name} 0"] * (not archive.spools)


def _head(name: str, text: str) -> Iterator[str]:
    yield f"# HELP stillframe_{name} {text}"
    yield f"# TYPE stillframe_{name} {'counter' if name.endswith('_total') else 'gauge'}"
