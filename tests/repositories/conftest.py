from tests.cluster.conftest import dask  # noqa: F401
