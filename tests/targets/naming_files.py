"""Sleeps in a thread for each of some files, in a function `secret` that claims to begin at that file's first line.

python naming_files.py ROOT UID FILE...
"""

import os
import sys
import threading
import time


def identity(function):
    return function


class Shop:
    @identity
    def wait(self):
        """
def in_a_string():
        """  # fmt: skip
        print("{}", flush=True)
        sys.stdin.readline()  # </script>
        os.setuid(int(sys.argv[2]))
        print("{}", flush=True)
        time.sleep(600)

    def unused(self):
        return "never sampled"


for name in sys.argv[3:]:
    space = {"time": time}
    exec(compile("def secret():\n    time.sleep(600)\n", name, "exec"), space)
    threading.Thread(target=space["secret"], daemon=True).start()
os.chroot(sys.argv[1])
Shop().wait()
