"""Why the steps of a restore failed."""

from collections.abc import Iterator
from contextlib import contextmanager

from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.model.entry import Delta

# By each step's key.
Failures = dict[str, str]


@contextmanager
def recording_failure(failures: Failures, *steps: Delta) -> Iterator[None]:
    try:
        yield
    except EXPECTED as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else explain(error)
        failures.update((step.key, reason) for step in steps)
