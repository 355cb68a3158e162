import asyncio
import os
import sys

import django
import work
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import include, path
from django.utils.deprecation import MiddlewareMixin

own = [f"{__name__}.{name}" for name in os.environ.get("MIDDLEWARE", "").split()]
settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], MIDDLEWARE=[*own, "django.middleware.common.CommonMiddleware"]
)


class Hooks(MiddlewareMixin):
    """Under ASGI, each hook is run in a thread."""

    def process_request(self, request):
        work.before(request.path)

    def process_response(self, request, response):
        work.after(request.path)
        return response


def only_sync(get_response):
    """Under ASGI it is run in a thread, and what it calls in a new task."""

    def middleware(request):
        work.before(request.path)
        response = get_response(request)
        work.after(request.path)
        return response

    return middleware


def parts(request, id):
    is_async = hasattr(request, "scope") and django.VERSION >= (4, 2)
    return StreamingHttpResponse(work.async_body() if is_async else work.body())


def plain(request, id):
    return StreamingHttpResponse(work.body(work.burn_plain_body))


def item(request, id):
    return HttpResponse(work.serve(work.burn_item))


async def order(any_name, id):
    return HttpResponse(work.serve(work.burn_order))


def sync_order(request, id):
    return HttpResponse(work.serve(work.burn_order))


def report(request, id):
    return HttpResponse(work.serve(work.burn_report))


def looks_idle(request):
    async_to_sync(asyncio.sleep)(1000)


urlpatterns = [
    path("looks-idle", looks_idle),
    path("items/<int:id>", item),
    path("orders/<id>", sync_order if "gevent" in sys.modules else order),  # Django cannot mix the two
    path("api/", include([path("reports/<id>", report), path("parts/<id>", parts)])),
    path("plain/<id>", plain),
]
wsgi, asgi = get_wsgi_application(), get_asgi_application()
