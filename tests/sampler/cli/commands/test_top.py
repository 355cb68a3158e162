"""`top`, in a real pseudo-terminal."""

import fcntl
import os
import re
import select
import signal
import struct
import sys
import termios

import pyte
import pytest

from tests.harness import ROOT, STILLFRAME, interpreter, stillframe, wait_until


class Top:
    def __init__(self, spawn, pid, *flags):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 24, 110, 0, 0))
        self.settings, self.screen, self.raw = termios.tcgetattr(self.slave), pyte.Screen(110, 24), b""
        self._stream = pyte.ByteStream(self.screen)
        self.process = spawn(
            *(*STILLFRAME, "top", "--pid", pid, "--interval", "0.1", *flags),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def text(self):
        while select.select([self.master], [], [], 0.01)[0]:
            self.raw += (data := os.read(self.master, 1 << 16))
            self._stream.feed(data)
        return "\n".join(self.screen.display)

    def shows(self, pattern, after=""):
        os.write(self.master, after.encode())
        return wait_until(lambda: re.search(pattern, self.text(), re.S), f"the screen to show {pattern}")

    def is_restored(self):
        self.text()
        left = self.raw.rfind(b"\x1b[?1049l") > self.raw.rfind(b"\x1b[?1049h")
        return left and not self.screen.cursor.hidden and termios.tcgetattr(self.slave) == self.settings


def test_keys_sort_group_and_pause(spawn):
    shop = spawn(interpreter("3.12"), ROOT / "docs/examples/shop.py")
    spawn(sys.executable, ROOT / "docs/examples/load.py", shop.hear(), 60)
    top = Top(spawn, shop.pid)
    top.shows(r"GIL held [1-9]\d\.\d%.*Our overhead: CPU \d.*\*self.*best_discount")
    top.shows(r"\*total[^\n]*\n[^\n]*(Thread|Handler|Server|MixIn|Shop)", after="t")
    top.shows(r"group by label \(endpoint\).*endpoint=/checkout.*best_discount.*endpoint=/search", after="sg")
    top.shows("PAUSED", after="p")
    top.shows(r"^(?!.*PAUSED)Process", after="p")
    os.write(top.master, b"q")
    wait_until(top.is_restored)
    assert top.process.wait() == 0


@pytest.mark.parametrize(
    "ending", ["ctrl-c", "SIGTERM", "SIGQUIT", "SIGHUP", "the target's exit", "the helper's death"]
)
def test_the_terminal_is_restored_however_it_ends(spawn, start, ending):
    target = start(interpreter("3.12"), "busy.py")
    top = Top(spawn, target.pid)
    top.shows("spin")
    assert not top.is_restored()
    if ending.startswith("SIG"):
        top.process.send_signal(signal.Signals[ending])
    elif ending == "ctrl-c":
        os.write(top.master, b"\x03")
    else:
        (target if "target" in ending else top.process.descendants()[0]).kill()
    wait_until(lambda: top.text() and top.process.poll() is not None)
    assert top.is_restored() and b"Traceback (most" not in top.raw and top.process.returncode == ("helper" in ending)


def test_hostile_names_cannot_drive_the_terminal(spawn, start):
    top = Top(spawn, start(interpreter("3.12"), "names.py").pid, "--mode", "wall", "--by", "thread_name")
    top.shows(r"thread_name=.*thread_name=")
    assert b"\x1b[2J" not in top.raw and b"\x1b]" not in top.raw


def test_piped_it_prints_plain_tables(start):
    target = start(interpreter("3.12"), "busy.py")
    text = stillframe("top", "--pid", target.pid, "-d", 2, "--interval", 0.4, "-r", 500, "--by", "tenant").stdout
    assert "\x1b" not in text and re.search(r"([\d.]+%) .* tenant=acme\n +\1 +\1 .* spin ", text)
    assert text.count("Our overhead") > 1


def test_an_idle_process_is_called_so_until_it_is_grouped_by_what_it_waits_for(spawn):
    program = "import socket\ndef serve(): print(0, flush=True); listener.accept()\n"
    target = spawn(interpreter("3.12"), "-c", f"{program}listener = socket.create_server(('127.0.0.1', 0)); serve()")
    target.hear()
    top = Top(spawn, target.pid, "--mode", "wall", "--window", "0.3", "--by", "thread_name")
    assert "accept" not in top.shows(r"idle: .* set aside.*Every thread was waiting for work").string
    top.shows(r"waits_for=work.*accept", after="g")
