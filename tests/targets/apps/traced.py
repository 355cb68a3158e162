"""Two threads that work in spans of the tracer that $TRACER names, one of them in a span inside another."""

import _thread
import threading

import work

has_begun = threading.Event()


def nested():
    while True:
        with work.span("outer"):
            has_begun.set()
            work.serve(work.burn_order)


_thread.start_new_thread(nested, ())  # Sentry 2.0 would have a Thread share its parent's current span
has_begun.wait()  # Sentry 1 gives a new thread whatever span this one has at that moment, for good
work.serve(work.burn_item)
print("{}", flush=True)
while True:
    work.serve(work.burn_item)
