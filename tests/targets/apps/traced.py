"""Two threads that work in spans of the tracer that $TRACER names, one of them in a span inside another."""

import _thread

import work


def nested():
    while True:
        with work.span("outer"):
            work.serve(work.burn_order)


_thread.start_new_thread(nested, ())  # Sentry 2.0 would have a Thread share its parent's current span
work.serve(work.burn_item)
print("{}", flush=True)
while True:
    work.serve(work.burn_item)
