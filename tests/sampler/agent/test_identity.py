"""The name of a target's service."""

import shlex
import sys

import pytest

from stillframe.sampler.agent.identity import labels_of
from stillframe.sampler.agent.programs import program_of
from tests.harness import ROOT, TARGETS, interpreter, require_root, tool

NONE_GIVEN = dict.fromkeys(["service", "host", "pod", "container"])
ASK = f"""
import sys
from stillframe.sampler.agent.identity import *
print(labels_of(int(sys.argv[1]), {NONE_GIVEN})["service"])
"""

NAMES = {
    "shop": [
        "python3 /venv/bin/gunicorn shop.wsgi",
        "python3 /venv/bin/gunicorn -w4 -k uvicorn.workers.UvicornWorker -e KEY=secret --preload shop.asgi:app",
        "python3 /venv/bin/gunicorn --bind=localhost:80 -Dk gevent -c python:settings 'shop:create(\"a/secret.py\")'",
        "python -X utf8 -m uvicorn --host localhost --ssl-keyfile-password secret --reload src.shop.main:app",
        "python -muvicorn --no-access-log shop.main:app --port 80",
        "python /venv/bin/hypercorn --access-log access shop:app",
        "python /venv/bin/daphne -b localhost shop.asgi:application",
        "python /venv/bin/granian --interface asgi --access-log shop:app",
        "python /venv/bin/waitress-serve --call shop:create",
        "python /venv/bin/celery -b redis://:secret@host -A shop.tasks worker",
        "python -m celery --app=shop worker",
        "python -m celery -Ashop worker",
        "python /venv/bin/flask --app shop/app.py run",
        "python /venv/bin/fastapi run shop/main.py",
        "/usr/bin/uwsgi_python3 --master --module shop.wsgi:application",
        "uwsgi --http :80 --wsgi-file /srv/shop/wsgi.py",
        "'gunicorn: worker [shop.wsgi:application]' '' ''",
        "[celeryd: celery@host:MainProcess] -active- (-A shop worker)",
        "python /srv/shop.py other:app",
    ],
    "shop.server": ["python -m shop.server --app other"],
    "gunicorn": ["python gunicorn -c settings.py", "python gunicorn --unknown secret:app"],
    "celery": ["python celery worker -Q secret", "[celeryd: celery@host:ForkPoolWorker-1]"],
    "uwsgi": ["uwsgi --ini other.ini", "uWSGI worker 1"],
    "": ["python -c secret"],
}


@pytest.mark.parametrize("name", NAMES)
def test_a_command_line_gives_the_application_and_never_an_options_value(name):
    assert {line: program_of(shlex.split(line), {}).name for line in NAMES[name]} == dict.fromkeys(NAMES[name], name)


@pytest.mark.parametrize(
    ("title", "environment", "name"),
    [
        ([], {"OTEL_RESOURCE_ATTRIBUTES": "a=b, service.name = my%20shop"}, "my shop"),
        ([], {"OTEL_RESOURCE_ATTRIBUTES": "service.name=other", "OTEL_SERVICE_NAME": "shop"}, "shop"),
        (["gunicorn: master [other.wsgi]"], {"OTEL_SERVICE_NAME": "shop"}, "shop"),
        (["gunicorn: master [shop.wsgi]"], {"OTEL_SERVICE_NAME": " "}, "shop"),
        (["flask run"], {"FLASK_APP": "shop:app"}, "shop"),
    ],
)
def test_the_environment_names_a_service_also_once_a_title_has_overwritten_it(start, title, environment, name):
    target = start(interpreter("3.12"), "retitled.py", *title, env=environment)
    assert labels_of(target.pid, NONE_GIVEN)["service"] == name


@pytest.mark.parametrize("title", [[], ["other"]])
def test_another_users_service_is_named_with_only_the_capability_to_trace(spawn, title):
    require_root()
    as_nobody = tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"
    program = interpreter("debian"), "-c", (TARGETS / "retitled.py").read_text(), *title
    target = spawn(*as_nobody, *program, cwd="/", env={"OTEL_SERVICE_NAME": "shop"})
    target.hear()
    tracer = tool("setpriv"), "--inh-caps=-all", "--bounding-set=-all,+sys_ptrace"
    assert spawn(*tracer, "cat", f"/proc/{target.pid}/environ").wait() == 1
    assert spawn(*tracer, sys.executable, "-c", ASK, target.pid, cwd=ROOT).stdout.read() == "shop\n"


def test_a_worker_whose_title_has_no_application_takes_its_parents(spawn, tmp_path):
    worker = [str(TARGETS / "retitled.py"), "[celeryd: celery@host:ForkPoolWorker-1]"]
    (tmp_path / "celery").write_text(
        "import subprocess, sys\n"
        f"worker = subprocess.Popen([sys.executable, *{worker}], stdout=subprocess.PIPE)\n"
        "worker.stdout.readline()\nprint(worker.pid, flush=True)\nworker.wait()\n"
    )
    pid = spawn(interpreter("3.12"), tmp_path / "celery", "-A", "shop", "worker").hear()
    assert labels_of(pid, NONE_GIVEN)["service"] == "shop"
