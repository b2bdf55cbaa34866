"""A Dask scheduler or worker that stays on loopback. It prints its address when it is ready.

python cluster.py FOLDER [SCHEDULER_ADDRESS]
"""

import asyncio
import multiprocessing
import sys

LOOPBACK = "127.0.0.1"


def keep_to_loopback(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        address = arguments[1]
        if isinstance(address, tuple) and address[0] != LOOPBACK:
            raise SystemExit(f"Dask tried {event} with {address}")


async def serve(folder, scheduler=None):
    import dask
    import distributed

    # Without a host, Dask listens on every interface and looks up its route to a public address.
    # Its HTTP server cannot be turned off, so that gets loopback too, and no pages.
    dask.config.set({f"distributed.{kind}.http.routes": [] for kind in ("scheduler", "worker")})
    dask.config.set({"temporary-directory": folder, "distributed.worker.profile.enabled": False})
    distributed.worker.get_ip = lambda *_: LOOPBACK  # A worker looks up a route in any case.
    options = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    if scheduler:
        multiprocessing.current_process().daemon = True  # as under a nanny
        node = distributed.Worker(scheduler, nthreads=1, memory_limit=0, **options)
    else:
        sys.modules["rlctl"] = None  # A scheduler does without it.
        node = distributed.Scheduler(port=0, **options)
    async with node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    sys.addaudithook(keep_to_loopback)
    asyncio.run(serve(*sys.argv[1:]))
