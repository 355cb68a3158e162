"""One busy thread that is in a new trace all the time, and deep down so that its samples are large.

traced.py [DEPTH]
"""

import contextvars
import os
import sys

labels = contextvars.ContextVar("profile_labels")


def serve(levels):
    if levels > 1:
        serve(levels - 1)
    print("{}", flush=True)
    while True:
        labels.set({"endpoint": "/checkout", "trace_id": os.urandom(16).hex(), "span_id": os.urandom(8).hex()})
        sum(range(5000))


serve(int(sys.argv[1]) if sys.argv[1:] else 1)
