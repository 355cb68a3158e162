"""Parks gevent greenlets, and says how greenlet itself sees them."""

import contextvars
import json
import mmap
import sys

import gevent
import gevent.event

if sys.argv[1:]:  # 16 TiB, with three pages touched
    NO_RESERVE = 0x4000
    reserved = mmap.mmap(-1, 1 << 44, mmap.MAP_PRIVATE | NO_RESERVE)
    reserved[0] = reserved[1 << 43] = reserved[-1] = 1
labels = contextvars.ContextVar("profile_labels")


def numbers():
    yield gevent.event.Event().wait()


def handle(number):
    labels.set({"number": number})
    sorted([1], key=lambda _: next(numbers())) if number % 2 else gevent.sleep(1000)


def stack(greenlet):
    frames, frame = [], greenlet.gr_frame
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        frames.append({"function": name, "file": frame.f_code.co_filename, "line": frame.f_lineno})
        frame = frame.f_back
    return frames


gevent.joinall([gevent.spawn(int) for _ in range(50)])  # these leave their traces in the heap
parked = [gevent.spawn(handle, number) for number in range(20)]
gevent.sleep(0.01)
print(json.dumps([stack(greenlet) for greenlet in parked]), flush=True)
gevent.sleep(1000)
