"""What can be known of how a process has ended that is not our child."""

import errno
import json
import subprocess
import sys

from tests.harness import require_root

ASKER = """import json, os, sys
from stillframe.attach.process.endings import EndWatch
from stillframe.attach.process.procfs import Process
os.setresuid(*[int(sys.argv[1])] * 3)
print(json.dumps([EndWatch(Process(int(pid))).ending().returncode for pid in sys.argv[2:]]))"""


def test_a_zombies_status_is_unknown_and_not_zero_to_another_user(start, without_call):
    require_root()
    master = start(sys.executable, "mortal.py", "zombies")
    zombies = [str(master.ask(line)) for line in ("os._exit(0)", "os._exit(7)", "die('SIGKILL')")]

    def statuses_for(user):
        command = *without_call(434, errno.ENOSYS), sys.executable, "-c", ASKER, str(user), *zombies  # pidfd_open
        return json.loads(subprocess.check_output(command))

    assert statuses_for(0) == [0, 7, -9] and statuses_for(65534) == [None] * 3
