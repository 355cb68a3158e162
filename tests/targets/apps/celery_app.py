"""Run as a script, it queues work for the worker."""

import os

import work
from celery import Celery

app = Celery("shop", broker=os.environ["BROKER"])


@app.task(name="shop.item")
def item():
    work.serve(work.burn_item)


@app.task(name="shop.order", bind=True)
def order(self):
    work.serve(work.burn_order)


if __name__ == "__main__":
    for _ in range(600):
        item.delay()
        order.delay()
