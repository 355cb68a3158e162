import time

import work
from flask import Blueprint, Flask

app, reports = Flask(__name__), Blueprint("reports", __name__, url_prefix="/api")
if work.TRACER == "otel":
    from opentelemetry.instrumentation.flask import FlaskInstrumentor

    FlaskInstrumentor().instrument_app(app)


@app.get("/items/<int:id>")
def item(id):
    return work.serve(work.burn_item)


@app.get("/orders/<id>")
def order(id):
    time.sleep(0.001)
    return work.serve(work.burn_order)


@reports.get("/reports/<id>")
def report(id):
    return work.serve(work.burn_report)


@app.get("/stuck")
def stuck():
    time.sleep(0.5)
    with work.span("waiting"):
        time.sleep(1000)


@app.get("/looks-idle")
def looks_idle():
    work.run_a_loop()


app.register_blueprint(reports)
