"""`stillframe agent`: samples continuously into a store, and may serve HTTP."""

import os
from argparse import Namespace
from functools import partial

from stillframe.sampler.agent.daemon import SAVE_FLIGHT, Agent, Settings
from stillframe.sampler.agent.extras import Extras
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.signals import ENDING, BlockedSignals
from stillframe.sampler.cli.steps.unattended import archive_for, dump_of, mode_of, process_labels, profiler_for
from stillframe.sampler.sinks.store.directory import FLIGHT


def run(arguments: Namespace) -> int:
    signals = BlockedSignals(ENDING | SAVE_FLIGHT)
    token = arguments.token_file or os.environ.get("STILLFRAME_TOKEN", "").strip()
    if arguments.listen:
        from stillframe.sampler.agent.http import routes, server

        listener = server.listen(arguments.listen, bool(token))

    def saved(path: str) -> None:
        if arguments.verbose or os.path.basename(os.path.dirname(path)) == FLIGHT:
            console.say(f"Wrote {path}")

    archive, profiler = archive_for(arguments, saved), profiler_for(arguments, arguments.buffer, console.say)
    archive.store.require(FLIGHT)
    settings = Settings(mode_of(arguments), *(getattr(arguments, name) for name in Settings._fields[1:]))
    extras = Extras(arguments.heap, arguments.event, partial(process_labels, arguments), console.warn)
    dump = partial(dump_of, arguments)
    with profiler:
        agent = Agent(profiler, archive, settings, extras, dump, console.warn)
        if arguments.listen:
            server.serve(listener, routes.Routes(agent, dump).table(), token)
            host, port = listener.getsockname()[:2]
            console.say(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}/")
        waiting = " No Python process matches yet." * (not profiler.pids)
        console.say(f"Writing a profile every {arguments.period:g} s to {archive.store.directory}.{waiting}")
        agent.run(signals.numbers)
        if profiler.error:
            console.error(str(profiler.error))
        elif not profiler.is_active:
            console.say(f"Process {arguments.pid} has exited. --match would wait for its restart.")
        archive.drain()
    return int(bool(profiler.error or archive.problem))
