"""How a dump is written as text and as JSON."""

from stillframe import Activity, Dump, Frame
from stillframe.attach.cpython.stacks import Native
from stillframe.sampler.api.dumps import as_json, as_text


def compressing(tid, address):
    frames = [
        Frame("libz.so.1+0x1a2b", "/usr/lib/libz.so.1", native=Native(address, 0x1000, 0x9000, 0x1000, "ab12")),
        Frame("deflate", "/usr/lib/libz.so.1", native=Native(0x2000, 0x1000, 0x9000, 0x1000, "ab12")),
        Frame("pack", "/srv/app.py", 7),
    ]
    return Activity(tid, None, "running", False, {}, frames, [{}, {}, {"level": "9"}], None, None)


def test_text_marks_native_frames_and_groups_threads_that_differ_only_in_addresses():
    text = as_text(Dump(1, "3.12.1", False, [compressing(1, 0x1A30), compressing(2, 0x1A40)], []))
    assert text.splitlines()[2:] == [
        "2 threads with the same stack:",
        "Thread 1: running",
        "Thread 2: running",
        "  | libz.so.1+0x1a2b",
        "  | deflate (libz.so.1)",
        "    pack (/srv/app.py:7)",
        "        level = 9",
    ]


def test_json_gives_a_native_frame_its_address_and_build_id_and_no_locals():
    (thread,) = as_json(Dump(1, "3.12.1", False, [compressing(1, 0x1A30)], []), False)["threads"]
    place = {"native": True, "address": "0x2000", "build_id": "ab12"}
    assert thread["frames"][1:] == [
        {"function": "deflate", "file": "/usr/lib/libz.so.1", "line": 0, **place},
        {"function": "pack", "file": "/srv/app.py", "line": 7, "locals": {"level": "9"}},
    ]
