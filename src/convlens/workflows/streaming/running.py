"""Where the pieces of a large file are computed: on this machine, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from convlens.errors import Argument, InputError, InputTypeError
from convlens.extras import require_extra
from convlens.workflows.options import Progress

if TYPE_CHECKING:
    from convlens.workflows.streaming.parts import Job

_SCHEDULER, _EXAMPLE = Argument("scheduler"), "an address such as tcp://127.0.0.1:8786"


@contextmanager
def dask_client(scheduler: str | None) -> Iterator[Any]:
    """A client of the cluster at that address, or None without one."""
    if scheduler is None:
        yield None
        return
    if not isinstance(scheduler, str):
        raise InputTypeError(_SCHEDULER, f" must be {_EXAMPLE}, not {scheduler!r}")
    require_extra("dask", _SCHEDULER)
    if not scheduler.strip():  # Dask would take that as a request to start a cluster
        raise InputError(_SCHEDULER, f" is empty; give {_EXAMPLE}")
    from convlens.workflows.streaming import cluster

    with cluster.connected(scheduler) as client:
        yield client


def run_jobs(client: Any, progress: Progress, jobs: Sequence[Job], put: Callable[[Any], None]) -> None:
    """`progress` stays under 1, since the caller has yet to finish the output."""
    if client is not None:  # workers have working folders of their own
        jobs = [replace(job, source=job.source.absolute()) for job in jobs]
    parts = [part for job in jobs for part in job.parts()]
    done, total = 0, sum(part.outputs for part in parts)

    def advance(outputs: int) -> None:
        nonlocal done
        done += outputs
        if done < total:
            progress(done / total)

    def receive(outputs: int, piece: Any) -> None:
        put(piece)
        advance(outputs)

    advance(0)
    if client is None:
        from convlens.workflows.streaming import threads

        threads.run(parts, put, advance)
    else:
        from convlens.workflows.streaming import cluster

        cluster.run(client, parts, receive)
