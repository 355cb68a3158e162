import time

import work
from flask import Blueprint, Flask, Response, request, stream_with_context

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


@reports.get("/parts/<id>")
def parts(id):
    return Response(stream_with_context(work.body()))


@app.get("/plain/<id>")
def plain(id):
    return Response(work.body(work.burn_plain_body))


@app.before_request
def before():
    work.before(request.path)


@app.after_request
def after(response):
    work.after(request.path)
    return response


@app.get("/stuck")
def stuck():
    time.sleep(0.5)
    with work.span("waiting"):
        time.sleep(1000)


@app.get("/looks-idle")
def looks_idle():
    work.run_a_loop()


app.register_blueprint(reports)
