"""Memory, threads and mappings are all that a dump needs, so a copy of them can stand in for a process."""

import signal
import time
from contextlib import suppress

import pytest

from ci import programs
from stillframe import Target
from stillframe.attach import reference
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.errors import NotPython, TornRead
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.built_in import built_in
from stillframe.attach.labels.planning import plans_for
from stillframe.attach.labels.resolve import TASK_LABELS
from stillframe.attach.labels.versions import imported
from stillframe.attach.process.memory import Memory
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import ProcessView
from stillframe.attach.survey.starts import Survey, Surveyor
from stillframe.attach.target.dump import Activity, arranged
from tests.harness import TARGETS, interpreter, matrix, require, thread_states, tool, wait_until, wait_until_parked


class Copy(ProcessView, Memory):
    """Implements only the abstract methods, and keeps nothing of the live process."""

    def __init__(self, pid):
        process = Process(pid)
        self.pid, self._tids, self._mappings = pid, process.tids_by_inner_id(), process.mappings()
        self._contents = []
        for mapping in self._mappings:
            with suppress(TornRead):  # such as [vvar]
                self._contents.append((mapping, process.memory().read(mapping.start, mapping.end - mapping.start)))

    def memory(self):
        return self

    def tids_by_inner_id(self):
        return self._tids

    def mappings(self):
        return self._mappings

    def read(self, address, size):
        data = b"".join(
            contents[max(address - mapping.start, 0) : address + size - mapping.start]
            for mapping, contents in self._contents
            if mapping.start < address + size and address < mapping.end
        )
        if len(data) != size:
            raise TornRead(address)
        return data


def copy_and_kill(target):
    copy = Copy(target.pid)
    target.kill()
    target.wait()
    return copy


def dump_of(copy):
    found = reference.look(
        find_runtime(copy), plans_for((), TASK_LABELS), Settings(tasks=True, locals=True), pytest.fail
    )
    return arranged(found, copy, pytest.fail)


def test_the_copy_of_a_killed_process_gives_the_frames_and_labels_of_its_busy_thread(start, python):
    target = start(python, "busy.py")

    def is_stopped_in_spin():
        target.send_signal(signal.SIGCONT)
        time.sleep(0.01)
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: thread_states(target.pid) == {"T"})
        return any(each.frames[0].function == "spin" for each in Target(target.pid).dump().threads)

    wait_until(is_stopped_in_spin)
    threads, _ = dump_of(copy_and_kill(target))
    (busy,) = (each for each in threads if each.state == "running")
    assert (busy.frames[0].function, busy.frames[0].file) == ("spin", str(TARGETS / "busy.py"))
    assert busy.labels == {"tenant": "acme"}


@pytest.mark.parametrize("program", ["variables.py", "tasks.py", "greenlets.py"])
@pytest.mark.parametrize("name", matrix(programs.GEVENT_SERIES))
def test_the_copy_of_a_killed_process_gives_the_dump_that_the_helper_took_of_it(start, name, program):
    python = require(programs.with_gevent(name), "gevent") if program == "greenlets.py" else interpreter(name)
    target = start(python, program)
    wait_until_parked(target.pid)
    live = Target(target.pid).dump(features=["labels", "tasks"], locals=True)
    assert all(each.frames for each in live.threads) and bool(live.tasks) == (program != "variables.py")
    # A copy has neither registers nor descriptors, so it knows less of waits.
    unknown = dict.fromkeys(Activity._field_defaults)
    threads, tasks = dump_of(copy_and_kill(target))
    assert [each._replace(**unknown) for each in threads + tasks] == [
        each._replace(**unknown) for each in live.threads + live.tasks
    ]


def test_the_label_sources_of_a_copy_can_be_listed(start):
    target = start(interpreter("3.12"), "tasks.py")
    wait_until_parked(target.pid)
    runtime, survey = find_runtime(copy_and_kill(target)), Survey()
    Surveyor(runtime, survey).look()
    assert survey.variables["profile_labels"].type_name == "dict"
    assert [each.name for each in imported(runtime, [source.package for source in built_in()])] == ["asyncio"]


def test_the_copy_of_another_program_is_refused_by_name(spawn):
    target = spawn(tool("cat"))
    assert target.ask(1) == 1
    with pytest.raises(NotPython, match=r"\(cat\) is not a Python process"):
        find_runtime(copy_and_kill(target))
