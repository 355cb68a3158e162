"""The reference reader, which takes one dump of any ProcessView in plain Python. It does not sample.

It is `dump --engine python`, and the oracle against which the C walker is tested.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import ProcessView
from stillframe.attach.target.dump import Look, facts_of_imports

# Our own directory goes last on the path, and the working directory not at all.
_MAIN = "import sys; sys.path.append(sys.argv[1]); from stillframe.attach.reference.live import main; main()"


def look(runtime: Runtime[ProcessView], plans: Sequence[Plan], settings: Settings, warn: Notify) -> Look:
    process = runtime.process
    facts = [*vars(runtime.layout).items(), *facts_of_imports(runtime, plans, settings, warn)]
    if not isinstance(process, Process):
        from stillframe.attach.reference.reader import Reader

        return Reader(process, facts, plans, settings).look()
    # A live process is read by a child in a session of its own, so that suspending us cannot keep a thread stopped.
    root = os.path.dirname(os.path.dirname(sys.modules["stillframe"].__file__ or ""))
    request = pickle.dumps((process.pid, facts, plans, settings))
    command = [sys.executable, "-P", "-c", _MAIN, root]
    done = subprocess.run(command, input=request, stdout=subprocess.PIPE, start_new_session=True)
    if not process.is_alive() or process.identity().stack_start != runtime.stack_start:
        raise process.gone()
    if done.returncode:
        raise AttachError(f"the Python engine ended with status {done.returncode}. Leave out --engine python.")
    answer: Look | AttachError = pickle.loads(done.stdout)
    if isinstance(answer, AttachError):
        raise answer
    return answer
