"""All that Dask is given: these functions, an attempt's id and a ticket. They return nothing."""

from collections.abc import Coroutine
from importlib import import_module

from ledgerd import event_loop


class UnfitWorker(Exception):
    """Its arguments are the worker's address and the cause. They are text, which is sure to survive pickling."""


def check_worker() -> None:
    from ledgerd.cluster.worker import reach_daemon

    _run(reach_daemon())


def run_attempt(attempt_id: str, ticket: str) -> None:
    from ledgerd.cluster.worker import work

    _run(work(attempt_id, ticket))


def _run(body: Coroutine[None, None, None]) -> None:
    try:
        event_loop.run(body)
    except Exception as error:
        worker = import_module("distributed").get_worker()
        raise UnfitWorker(worker.address, f"Worker {worker.name} says: {str(error) or repr(error)}") from None
