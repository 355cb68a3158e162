"""The benchmark's web application: FastAPI with OpenTelemetry, whose handlers work inside a child span."""

import json

from fastapi import FastAPI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())
tracer, app = trace.get_tracer("shop"), FastAPI()


def price(id: int) -> dict[str, int]:
    with tracer.start_as_current_span("price"):
        return {"size": sum(len(json.dumps({"id": id, "n": n})) for n in range(500))}


@app.get("/items/{id}")
async def item(id: int) -> dict[str, int]:
    return price(id)


@app.get("/orders/{id}")
async def order(id: int) -> dict[str, int]:
    return price(id)
