import os

import pytest

from sssf.core.sandbox.availability import fence_problem


@pytest.fixture(scope="session")
def needs_bubblewrap():
    if problem := fence_problem():
        (pytest.fail if os.environ.get("SSSF_TEST_SANDBOX") else pytest.skip)(problem)
