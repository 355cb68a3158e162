"""A real program with deep and varied stacks: one thread asks Django's admin for its lists and forms, each under a new
OpenTelemetry span that is named after the page. Eight more threads are parked."""

import itertools
import threading

import django
from django.conf import settings

CONTRIB = "django.contrib"
settings.configure(
    SECRET_KEY="benchmark",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=[f"{CONTRIB}.{name}" for name in ("admin", "auth", "contenttypes", "messages", "sessions")],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=[
        f"{CONTRIB}.{app}.middleware.{name}Middleware"
        for app, name in (("sessions", "Session"), ("auth", "Authentication"), ("messages", "Message"))
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": [f"{CONTRIB}.auth.context_processors.auth"]},
        }
    ],
)
urlpatterns: list[object] = []


def site() -> object:
    """For a WSGI server."""
    from django.contrib import admin
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    django.setup()
    urlpatterns.append(path("admin/", admin.site.urls))
    return get_wsgi_application()


def main() -> None:
    site()
    from django.contrib import auth
    from django.core.management import call_command
    from django.test import Client
    from opentelemetry.sdk.trace import TracerProvider

    call_command("migrate", verbosity=0)
    users, client = auth.get_user_model().objects, Client()
    client.force_login(users.create_superuser("owner"))
    for number in range(30):
        users.create(username=f"customer{number}")
    for _ in range(8):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    tracer = TracerProvider().get_tracer("site")
    print("ready", flush=True)
    for page in itertools.cycle(("", "auth/user/", "auth/user/2/change/", "auth/group/", "auth/user/?q=1")):
        with tracer.start_as_current_span(f"/admin/{page}"):
            assert client.get(f"/admin/{page}").status_code == 200


if __name__ == "__main__":
    main()
