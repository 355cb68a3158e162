import os
import subprocess

import pytest

from ci.generate_wire import CALLS_HEADER, HEADER, generate, generate_calls
from stillframe.attach.helper import wire
from stillframe.attach.helper.client import PROGRAM
from stillframe.attach.helper.decode import Decoder
from stillframe.attach.helper.messages import Flushed


def tell_a_helper(*lines):
    """Its exit status, what it said, and its messages. It is told to flush after the lines, and then to quit."""
    commands, into = os.pipe()
    out_of, records = os.pipe()
    helper = subprocess.Popen(
        [PROGRAM, str(commands), str(records)], pass_fds=(commands, records), stderr=subprocess.PIPE, text=True
    )
    os.close(commands)
    os.close(records)
    with helper, open(into, "wb", 0) as sending, open(out_of, "rb", 0) as receiving:
        sending.write("".join(f"{line}\n" for line in (*lines, "flush")).encode())
        messages = Decoder().feed(receiving.read(1 << 16))
        sending.close()
        return helper.wait(), helper.stderr.read(), messages


def test_the_c_side_is_what_the_python_side_generates():
    assert (HEADER.read_text(), CALLS_HEADER.read_text()) == (generate(), generate_calls()), (
        "run `python -m ci.generate_wire`"
    )


def test_the_helper_accepts_every_key_of_the_verbs_that_describe_a_process():
    lines = [
        wire.command(verb, **dict.fromkeys(wire.VERBS[verb], 0)) for verb in ("target", "update", "lose", "period")
    ]
    status, said, messages = tell_a_helper(*lines)
    assert (status, said, [type(each) for each in messages]) == (0, "", [Flushed])


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("dance", "dance"),
        ("update pid=1 frame_cod=8", "frame_cod=8"),
        ("watch pid=1 period=5", "period=5"),
        ("period period=fast", "period=fast"),
        ("period 5", "5"),
        ("plan 99 0 0 0 0 0,0 0,0", "plan"),
        ("plan 0 0 0 0 0 0,0 99,0", "99,0"),
        ("short_lived 97", "short_lived"),
    ],
)
def test_an_unknown_verb_or_key_ends_the_helper_and_is_named(line, named):
    status, said, messages = tell_a_helper(line)
    assert (status, messages) == (wire.Exit.NOT_UNDERSTOOD, [])
    assert f'does not understand "{named}"' in said
