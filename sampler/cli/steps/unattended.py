"""Builds the profiler and the archive of `agent` and `snapshot` from the flags that they share."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from stillframe.sampler.agent import identity
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.api.target import Dump, Target
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.sampling import reading_options, sampling_options
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.push.addresses import backend_at
from stillframe.sampler.sinks.push.backend import Access
from stillframe.sampler.sinks.push.spool import Spool
from stillframe.sampler.sinks.store.directory import Store


def mode_of(arguments: Namespace) -> str:
    return str(arguments.mode or ("wall" if arguments.tasks else "cpu"))


def process_labels(arguments: Namespace, pid: int) -> dict[str, str]:
    given = {key: getattr(arguments, key) for key in ("service", "host", "pod", "container")}
    return {"pid": str(pid), **identity.labels_of(pid, given)}


def profiler_for(arguments: Namespace, buffer: int, inform: Callable[[str], None] | None = None) -> Profiler:
    options = sampling_options(arguments)
    options["on_progress"] = inform or options["on_progress"]
    labels = partial(process_labels, arguments)
    return Profiler(arguments.pid, match=arguments.match, buffer=buffer, process_labels=labels, **options)


def dump_of(arguments: Namespace, pid: int, tasks: bool = False) -> Dump:
    options = reading_options(arguments)
    options["on_progress"] = lambda _: None
    options["features"] += ["tasks"] * tasks
    return Target(pid).dump(**options)


def archive_for(arguments: Namespace, saved: Callable[[str], None]) -> Archive:
    headers = dict([*arguments.push_header_file, *arguments.push_header])
    access = Access(headers, arguments.push_ca, arguments.push_omit, arguments.push_trace_ids)
    given = [backend_at(protocol, url, access, console.warn) for protocol, url in arguments.push]
    backends = {each.address: each for each in given}
    store = Store(arguments.store, arguments.max_age, arguments.max_size)
    spools = [Spool(store, each, arguments.spool_size, console.warn) for each in backends.values()]
    return Archive(store, spools, console.warn, saved)
