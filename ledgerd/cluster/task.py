"""All that Dask is given: this function, an id and a ticket. It returns nothing."""

from importlib import import_module

from ledgerd import event_loop


class UnfitWorker(Exception):
    """Its arguments are the worker's address and the cause. They are text, which is sure to survive pickling."""


def run_attempt(attempt_id: str, ticket: str) -> None:
    """Or whatever else the ticket is for.

    Every version has this function, so a worker of another version gets as far as the daemon, which tells it so.
    """
    worker = import_module("distributed").get_worker()
    try:
        from ledgerd.cluster.worker import work

        event_loop.run(work(attempt_id, ticket, str(worker.name), worker.address))
    except Exception as error:
        raise UnfitWorker(worker.address, f"Worker {worker.name} says: {str(error) or repr(error)}") from None
