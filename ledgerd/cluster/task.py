"""All that Dask is given: this function, an attempt's id and a ticket. It returns nothing."""


def run_attempt(attempt_id: str, ticket: str) -> None:
    import asyncio

    from ledgerd.cluster.worker import work

    try:
        asyncio.run(work(attempt_id, ticket))
    except Exception as error:
        raise RuntimeError(str(error) or repr(error)) from None  # One that is sure to survive pickling.
