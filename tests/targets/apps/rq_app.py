"""Run as a script, it queues jobs and then works on them, in a fork for each."""

import os

import work


def item():
    for _ in range(10):
        work.serve(work.burn_item)


async def order():
    for _ in range(10):
        work.serve(work.burn_order)


if __name__ == "__main__":
    import redis
    import rq

    queue = rq.Queue(connection=redis.from_url(os.environ["BROKER"]))
    queue.enqueue_many([queue.prepare_data(name) for name in ["rq_app.item", "rq_app.order"] * 300])
    print("{}", flush=True)
    rq.Worker([queue], connection=queue.connection).work(logging_level="WARNING")
