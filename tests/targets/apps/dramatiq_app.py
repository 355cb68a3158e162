"""Each message sends the next, so that the worker is never idle."""

import os
import threading

import dramatiq
import work
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import CurrentMessage

try:
    from dramatiq.middleware.asyncio import AsyncIO
except ImportError:
    from dramatiq.middleware import AsyncIO


class Around(dramatiq.Middleware):
    def before_process_message(self, broker, message):
        work.before("/parts/" * (message.actor_name == "shop.item"))


dramatiq.set_broker(broker := RedisBroker(url=os.environ["BROKER"], middleware=[AsyncIO(), CurrentMessage(), Around()]))


@dramatiq.actor(actor_name="shop.item")
def item():
    item.send()
    work.serve(work.burn_item)


@dramatiq.actor(actor_name="shop.order")
async def order():
    order.send()
    work.serve(work.burn_order)


for _ in range(5):
    item.send()
    order.send()
dramatiq.Worker(broker, worker_threads=2).start()
print("{}", flush=True)
threading.Event().wait()
