"""Run as a script, it queues that many tasks of each kind for the worker."""

import os
import sys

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
    for _ in range(int(sys.argv[1])):
        item.delay()
        order.delay()
