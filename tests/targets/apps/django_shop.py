"""A Django shop that serves itself, a thread for each page. One page makes a query for each order."""

import json
import socket
import sys
import threading
import time

import django
from django.conf import settings
from django.db import connection, models
from django.http import JsonResponse
from django.test import Client
from django.urls import path
from opentelemetry.sdk.trace import TracerProvider

DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:shop?mode=memory&cache=shared"}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": DATABASE})
django.setup()
bank = socket.create_server(("127.0.0.1", 0))


class Customer(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "shop"


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)

    class Meta:
        app_label = "shop"


def describe(order):
    name = order.customer.name  # a query for each order
    return {"id": order.id, "customer": name}


def orders(request, shop):
    rows = []
    for order in Order.objects.all():
        rows.append(describe(order))
    return JsonResponse({"orders": rows})


def charge():
    with socket.create_connection(bank.getsockname()) as link:
        return link.recv(1)


def checkout(request, shop):
    return JsonResponse({"paid": bool(charge())})


def answer_slowly():
    while True:
        with bank.accept()[0] as link:
            time.sleep(0.05)
            link.send(b"y")


def browse(page):
    client, tracer = Client(), TracerProvider().get_tracer("shop")
    while True:
        with tracer.start_as_current_span(page):
            assert client.get(f"/api/v2/organizations/shops/1/{page}").status_code == 200
        time.sleep(0.02)


urlpatterns = [path(f"api/v2/organizations/shops/<int:shop>/{view.__name__}", view) for view in (orders, checkout)]
with connection.schema_editor() as editor:
    editor.create_model(Customer)
    editor.create_model(Order)
Order.objects.bulk_create(Order(customer=each) for each in Customer.objects.bulk_create(Customer() for _ in range(200)))
for work, *arguments in (answer_slowly,), (browse, "orders"), (browse, "checkout"):
    threading.Thread(target=work, args=arguments, daemon=True).start()
print(json.dumps({"bank": bank.getsockname()[1]}), flush=True)
sys.stdin.read()
