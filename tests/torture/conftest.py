import random

import pytest

pytest.register_assert_rewrite("tests.torture.bill")

from tests.torture.bill import BillingProvider  # noqa: E402


def pytest_collection_modifyitems(config, items):
    """The long form is left out, and not skipped, since in CI nothing may skip."""
    if not config.getoption("--torture"):
        config.hook.pytest_deselected(items=[each for each in items if each.get_closest_marker("long")])
        items[:] = [each for each in items if not each.get_closest_marker("long")]


@pytest.fixture
def provider():
    running = BillingProvider()
    running.replies({"text": "yes"})
    yield running
    running.close()


@pytest.fixture
def chance(request):
    return random.Random(f"{request.config.getoption('--torture-seed')} {request.node.name}")


@pytest.fixture
def client(site, monkeypatch):
    """In this process, since a command would take longer to start than a step takes."""
    from trialctl.daemon.client import Client

    monkeypatch.setenv("TRIALCTL_HOME", site.env["TRIALCTL_HOME"])
    return Client(site.home)
