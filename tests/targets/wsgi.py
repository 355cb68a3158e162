"""A WSGI application that burns CPU under a label."""

import contextvars
import time

labels = contextvars.ContextVar("profile_labels")


def application(environ, start_response):
    labels.set({"endpoint": environ["PATH_INFO"]})
    end = time.process_time() + 0.3
    while time.process_time() < end:
        pass
    start_response("200 OK", [("Content-Length", "0")])
    return []
