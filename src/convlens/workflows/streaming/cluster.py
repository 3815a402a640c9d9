"""Runs parts on a `dask.distributed` cluster. A part travels as file names, weights and options."""

from __future__ import annotations

import logging
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import distributed

from convlens import __version__
from convlens.errors import Argument, InputError
from convlens.workflows.streaming.parts import Part

TIMEOUT = 30  # seconds, for the scheduler and for a first worker
STOP_TIMEOUT = 5
_VERSION = "convlens:__version__"


@contextmanager
def connected(address: str) -> Iterator[Any]:
    for name in ("distributed", "distributed.client"):  # they log, with a traceback, what is also raised
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        # As Dask's default, a client that fails to connect would take the process's other Dask work with it.
        client: Any = distributed.Client(address, timeout=TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(Argument("scheduler", address), f": no Dask scheduler answers there ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=TIMEOUT)
        except TimeoutError:
            raise InputError(
                Argument("scheduler", address), ": the cluster has no worker; start one with `dask worker`"
            ) from None
        _check_versions(client)
        yield client


def _check_versions(client: Any) -> None:
    # Dask's own check reads the installed metadata, which a `git pull` in an editable install leaves stale.
    question, scheduler = (pkgutil.resolve_name, _VERSION), None
    with suppress(ImportError):
        scheduler = client.run_on_scheduler(*question)
    for name, theirs in {"the scheduler": scheduler, **client.run(*question, on_error="return")}.items():
        if theirs != __version__:
            raise ValueError(
                f"{name} has {f'convlens {theirs}' if isinstance(theirs, str) else 'no convlens'}; "
                f"install version {__version__} there, from its source and with the dask extra"
            )


def run(client: Any, parts: Sequence[Part], receive: Callable[[int, Any], None]) -> None:
    dask: Any = distributed
    stop, waiting, running = dask.Event(client=client), iter(parts), set[Any]()
    finished = dask.as_completed(loop=client.loop)

    def submit() -> None:
        # Only two parts a thread are out at once, or finished ones would pile up faster than a disk takes them.
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        for part in islice(waiting, max(room, 0)):
            running.add(future := client.submit(_work, part, stop.name, pure=False))
            finished.add(future)

    try:
        submit()
        for future in finished:
            for piece in future.result():
                receive(*piece)
            running.remove(future)
            future.release()
            submit()
    except distributed.KilledWorker as error:
        raise ValueError(
            "one part ended each worker that tried it; see their logs, or give them more memory"
        ) from error
    except (dask.client.CancelledError, dask.comm.CommClosedError) as error:
        raise ValueError("the connection to the scheduler was lost") from error
    finally:
        if running and client.status == "running":  # let no worker write to an output that has been removed
            with suppress(OSError, dask.client.CancelledError):
                stop.set()
                list(dask.as_completed(running, loop=client.loop, timeout=STOP_TIMEOUT))


def _work(part: Part, stop: str) -> list[tuple[int, Any]]:
    dask: Any = distributed
    try:
        return list(part.pieces(dask.Event(stop).is_set))
    except FileNotFoundError as error:
        name = error.filename or "the output"
        raise ValueError(f"a worker cannot find {name}; all must see the files under the same paths") from error
