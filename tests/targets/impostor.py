"""Busy, with libraries' variables in shapes that we do not know, and with secrets in logging variables."""

import contextvars
import types

rule = types.SimpleNamespace(template="/wrong")
for name, value in {
    "flask.request_ctx": types.SimpleNamespace(request=types.SimpleNamespace(url_rule=rule, path="/raw/1")),
    "current_context": {"current-span-1": types.SimpleNamespace(_context=("a", "b")), "baggage-1": {"user": "secret"}},
    "structlog_user": "secret",
    "request": types.SimpleNamespace(tenant="secret", _hidden=1, items=[]),
}.items():
    contextvars.ContextVar(name).set(value)
print("{}", flush=True)
while True:
    pass
