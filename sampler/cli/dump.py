"""`stillframe dump`"""

import json
from argparse import Namespace

from sampler import dumps
from sampler.cli.reading import reading_options, warn_of_unused_labels
from sampler.target import Target


def run(arguments: Namespace) -> int:
    dump = Target(arguments.pid).dump(locals=arguments.locals, **reading_options(arguments))
    warn_of_unused_labels(arguments, {key for each in (*dump.threads, *dump.tasks) for key in each.labels})
    print(json.dumps(dumps.as_json(dump, arguments.tasks)) if arguments.json else dumps.as_text(dump))
    return 0
