import os

import pytest

from tests.e2e.conftest import *  # noqa: F403 - the same fixtures and hooks


@pytest.fixture(autouse=True, scope="session")
def only_in_a_guest():
    if not os.path.exists("/run/out/job.sh"):
        pytest.exit("these tests run only in a guest: ./dev test --wide -k test_guests")
