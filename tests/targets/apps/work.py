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

    sentry_sdk.init("http://key@127.0.0.1:9/1", transport=Log, traces_sample_rate=1.0)

    @contextlib.contextmanager
    def span(name):
        with sentry_sdk.traces.start_span(name=name):
            yield
        sentry_sdk.flush()

elif TRACER == "ddtrace":
    from ddtrace.trace import TraceFilter, tracer

    class Keep(TraceFilter):
        def process_trace(self, spans):  # returns nothing, so nothing is sent
            for each in spans:
                log(f"{each.trace_id:032x}", f"{each.span_id:016x}", each.name)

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


def run_a_loop():
    """Its stack ends as that of an idle server does."""
    asyncio.run(asyncio.sleep(1000))


def serve(burn):
    with span(f"in {burn.__name__}"):
        burn()
    return "ok"
