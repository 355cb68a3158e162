"""Two tasks that take turns on the CPU and wait in between, each with its name and label.

busy_tasks.py [uvloop]
"""

import asyncio
import contextvars
import sys

labels = contextvars.ContextVar("profile_labels")


def work_a():
    sum(range(300))


def work_b():
    sum(range(300))


async def wait_a():
    await asyncio.sleep(0)


async def wait_b():
    await asyncio.sleep(0)


async def serve(side):
    while True:
        for step in "a", "b":
            labels.set({"side": side, "step": step})
            globals()[f"work_{side}"]()
            await globals()[f"wait_{step}"]()


async def main():
    tasks = asyncio.create_task(serve("a"), name="named"), asyncio.create_task(serve("b"))
    print(f'"{tasks[1].get_name()}"', flush=True)
    await asyncio.gather(*tasks)


__import__(sys.argv[1] if sys.argv[1:] else "asyncio").run(main())
