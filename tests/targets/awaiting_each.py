"""Tasks that await one thing each, and are named after it. Prints what each should be found to wait for, and on."""

import asyncio
import json
import socket
import sys
import threading

expected, tasks = {}, []


def case(name, coroutine, waits_for, waits_on=None):
    expected[name] = waits_for, waits_on
    tasks.append(asyncio.create_task(coroutine, name=name))
    return tasks[-1]


class Pool:
    def __init__(self):
        self.free, self.slots, self.by_key = asyncio.Queue(), asyncio.Semaphore(0), {"a": asyncio.Event()}

    async def take(self):
        await self.free.get()

    async def enter(self):
        async with self.slots:
            pass

    async def look_up(self):
        await self.by_key["a"].wait()


async def locks(guard):
    async with guard, guard:
        pass


async def awaits(awaitable):
    await awaitable


async def main():
    loop, pool = asyncio.get_running_loop(), Pool()
    server = socket.create_server(("127.0.0.1", 0))
    peer = f"127.0.0.1:{server.getsockname()[1]}"
    reader, _writer = await asyncio.open_connection(*server.getsockname())
    bare = socket.create_connection(server.getsockname())
    bare.setblocking(False)
    child = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)

    sleeper = case("sleeps", asyncio.sleep(6000), "sleep")
    case("reads", reader.read(1), "socket", peer)
    case("receives", loop.sock_recv(bare, 1), "socket", peer)
    case("reads a pipe", child.stdout.read(1), "pipe")
    case("waits for a child", child.wait(), "process", str(child.pid))
    case("locks", locks(asyncio.Lock()), "lock", "guard")
    case("takes", pool.take(), "lock", "Pool.free")
    case("enters", pool.enter(), "lock", "Pool.slots")
    case("looks up", pool.look_up(), "lock", "Pool.by_key[]")
    case("awaits a task", awaits(sleeper), "task")
    case("gathers", awaits(asyncio.gather(sleeper, tasks[1])), "task")
    case("awaits a thread", awaits(loop.run_in_executor(None, threading.Event().wait)), "thread")
    case("awaits a future", awaits(loop.create_future()), None)
    await asyncio.sleep(0)
    print(json.dumps(expected), flush=True)
    sys.stdin.read()


asyncio.run(main())
