import asyncio
import sys

import work
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], MIDDLEWARE=["django.middleware.common.CommonMiddleware"])


def item(request, id):
    return HttpResponse(work.serve(work.burn_item))


async def order(request, id):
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
    path("api/", include([path("reports/<id>", report)])),
]
wsgi, asgi = get_wsgi_application(), get_asgi_application()
