"""Where the pieces of a large file are computed: here, or on the cluster that `--scheduler` names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlens.extras import require_extra

if TYPE_CHECKING:
    from convlens.workflows.streaming.parts import Job


@dataclass(frozen=True)
class Runner:
    client: Any = None

    @property
    def on_cluster(self) -> bool:
        return self.client is not None

    def __call__(self, target: Path, jobs: Sequence[Job], put: Callable[[Any], None]) -> None:
        from convlens.cli.progress import showing

        if self.on_cluster:  # workers have working folders of their own
            jobs = [replace(job, source=job.source.absolute()) for job in jobs]
        parts = [part for job in jobs for part in job.parts()]
        with showing(target.name, sum(part.outputs for part in parts)) as advance:

            def receive(outputs: int, piece: Any) -> None:
                put(piece)
                advance(outputs)

            if self.on_cluster:
                from convlens.workflows.streaming import cluster

                cluster.run(self.client, parts, receive)
            else:
                from convlens.workflows.streaming import threads

                threads.run(parts, receive)


@contextmanager
def runner(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield Runner()
        return
    require_extra("dask", "--scheduler")
    if not scheduler.strip():  # Dask would take that as a request to start a cluster
        raise ValueError("--scheduler is empty; give an address such as tcp://127.0.0.1:8786")
    from convlens.workflows.streaming import cluster

    with cluster.connected(scheduler) as client:
        yield Runner(client)
