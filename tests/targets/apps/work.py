"""What the applications share: a function to burn CPU in for each endpoint, and a tracer named by $TRACER.

Every finished span is logged to $SPANS, by the tracer's own exporter, as its trace id, span id and name.
"""

import asyncio
import contextlib
import os
import time

TRACER = os.environ.get("TRACER")


def log(trace_id, span_id, name):
    with open(os.environ["SPANS"], "a") as file:
        file.write(f"{trace_id} {span_id} {name}\n")


def span(name):
    return contextlib.nullcontext()


if TRACER == "otel":
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

    class Exporter(SpanExporter):
        def export(self, spans):
            for each in spans:
                log(f"{each.context.trace_id:032x}", f"{each.context.span_id:016x}", each.name)

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(Exporter()))
    trace.set_tracer_provider(provider)
    span = trace.get_tracer("shop").start_as_current_span
elif TRACER == "sentry":
    import sentry_sdk
    from sentry_sdk.transport import Transport

    class Log(Transport):
        def capture_envelope(self, envelope):
            for item in envelope.items:
                for each in item.payload.json["items"] if item.type == "span" else ():
                    log(each["trace_id"], each["span_id"], each["name"])
                if event := item.type == "transaction" and item.payload.json:
                    ids = event["contexts"]["trace"]
                    log(ids["trace_id"], ids["span_id"], event["transaction"])
                    for each in event["spans"]:
                        log(each["trace_id"], each["span_id"], each["description"])

    sentry_sdk.init("http://key@127.0.0.1:9/1", transport=Log, traces_sample_rate=1.0)

    @contextlib.contextmanager
    def span(name):
        if sentry_sdk.VERSION >= "3":
            opened = sentry_sdk.traces.start_span(name=name)
        elif sentry_sdk.get_current_span():
            opened = sentry_sdk.start_span(op="work", description=name)
        else:
            opened = sentry_sdk.start_transaction(name=name)
        with opened:
            yield
        sentry_sdk.flush()

elif TRACER == "ddtrace":
    import ddtrace

    class Keep:
        def process_trace(self, spans):  # returns nothing, so nothing is sent
            for each in spans:
                log(f"{each.trace_id:032x}", f"{each.span_id:016x}", each.name)

    if ddtrace.__version__ < "3":
        tracer = ddtrace.tracer
        tracer.configure(settings={"FILTERS": [Keep()]})
    else:
        from ddtrace.trace import tracer

        tracer.configure(trace_processors=[Keep()])
    span = tracer.trace


kept, events = [], None
if os.environ.get("RECORD_EVENTS"):
    import stillframe

    events = stillframe.EventProfile("work")


def _spin():
    if events:
        events.event()
        kept.append(bytes(100_000))
    end = time.thread_time() + 0.01
    while time.thread_time() < end:
        sum(range(500))


def burn_item():
    _spin()


def burn_order():
    _spin()


def burn_report():
    _spin()


def burn_child():
    _spin()


def burn_thread():
    _spin()


def burn_stream():
    _spin()


def burn_before():
    _spin()


def burn_after():
    _spin()


def burn_body():
    _spin()


def burn_plain_body():
    _spin()


def burn_file():
    _spin()


def burn_missing():
    _spin()


def before(path):
    """For middleware. Like the next two, it works for only one route, so that the right label is known."""
    if "/parts/" in path:
        serve(burn_before)


def after(path):
    if "/parts/" in path:
        serve(burn_after)
    elif path.startswith("/missing/"):
        serve(burn_missing)


def body(burn=burn_body):
    yield b"begun"
    yield serve(burn).encode()


async def async_body():
    for each in body():
        await asyncio.sleep(0)
        yield each


def around(app):
    """As ASGI middleware."""

    async def middleware(scope, receive, send):
        before(path := scope.get("path", ""))
        await app(scope, receive, send)
        after(path)

    return middleware


def run_a_loop():
    """Its stack ends as that of an idle server does."""
    asyncio.run(asyncio.sleep(1000))


def serve(burn):
    with span(f"in {burn.__name__}"):
        burn()
    return "ok"
