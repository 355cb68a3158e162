"""`stillframe dump`: prints every thread's stack once."""

import json
from argparse import Namespace

from stillframe.attach.errors import AttachError, NotPython, TargetGone
from stillframe.sampler.api import dumps
from stillframe.sampler.api.target import Dump, Target
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.sampling import reading_options, warn_of_unused_labels


def run(arguments: Namespace) -> int:
    return _dump_processes(arguments) if arguments.core is None else _dump_core(arguments)


def _dump_core(arguments: Namespace) -> int:
    from stillframe.sampler.api.core import Core

    core, options = Core(arguments.core, arguments.sysroot), reading_options(arguments)
    options["on_progress"]("engine: Python")
    dump = core.dump(locals=arguments.locals, **{key: options[key] for key in ("features", "labels", "on_warning")})
    warn_of_unused_labels(arguments, {key for each in dump.threads + dump.tasks for key in each.labels})
    print(json.dumps(dumps.as_json(dump, arguments.tasks, core)) if arguments.json else dumps.as_text(dump, core))
    return 0


def _dump_processes(arguments: Namespace) -> int:
    root, status = Target(arguments.pid), 0
    descendants = root.descendants() if arguments.subprocesses else []
    taken: list[Dump] = []
    for target in root, *descendants:
        try:
            taken.append(target.dump(locals=arguments.locals, **reading_options(arguments)))
        except AttachError as error:
            if not descendants:
                raise
            if not isinstance(error, NotPython | TargetGone):  # a launcher or a worker that just exited is no failure
                console.error(str(error))
                status = 1
    found = {key for dump in taken for each in dump.threads + dump.tasks for key in each.labels}
    warn_of_unused_labels(arguments, found)
    if arguments.json:
        described = [dumps.as_json(dump, arguments.tasks) for dump in taken]
        print(json.dumps({"processes": described} if arguments.subprocesses else described[0]))
    else:
        print("\n\n".join(map(dumps.as_text, taken)))
    return status or int(not taken)
