import leaks
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x", MIDDLEWARE=["django.middleware.common.CommonMiddleware"]
)


async def choose(request, way, requests):
    return HttpResponse(leaks.choose(way, requests))


async def item(request, id):
    return HttpResponse(leaks.leak())


urlpatterns = [path("choose/<way>/<int:requests>", choose), path("items/<int:id>", item)]
app = get_asgi_application()
