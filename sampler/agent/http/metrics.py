"""The agent's counters and gauges, in Prometheus's text format."""

from collections.abc import Iterator
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stillframe.sampler.agent.daemon import Agent


def exposition(agent: Agent) -> bytes:
    """The library takes anything with `collect` as a registry, so the agent needs no second set of counters."""
    return generate_latest(SimpleNamespace(collect=lambda: _metrics_of(agent)))


def _metrics_of(agent: Agent) -> Iterator[Metric]:
    counts, archive = agent.profiler.statistics, agent.archive
    for name, text, value in (
        ("samples_total", "Samples taken.", counts.taken),
        ("dropped_samples_total", "Samples that could not be trusted.", counts.dropped),
        ("held_seconds_total", "Time for which threads were stopped.", counts.held / 1e9),
        ("skipped_ticks_total", "Ticks skipped because holds were longer than --max-hold.", counts.skipped_ticks),
        ("unsampled_seconds_total", "Time that no sample accounts for.", counts.unsampled / 1e9),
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
        yield _family(name)(f"stillframe_{name}", text, value)
    for name, text, key in (
        ("pushes_total", "Uploads that arrived.", "sent"),
        ("push_failures_total", "Tries that failed.", "failures"),
        ("pushes_given_up_total", "Uploads that will not be tried again.", "given_up"),
        ("spooled_uploads", "Uploads that wait on disk.", None),
    ):
        family = _family(name)(f"stillframe_{name}", text, labels=["backend"])
        for spool in archive.spools:
            family.add_metric([spool.backend.address], spool.counts[key] if key else len(spool.waiting()))
        yield family if archive.spools else _family(name)(f"stillframe_{name}", text, 0)


def _family(name: str) -> type[CounterMetricFamily | GaugeMetricFamily]:
    return CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
