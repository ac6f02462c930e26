import pytest

from sssf.core.base.errors import DeniedError
from sssf.core.base.policy.grants import Grant, Request, Role, authorize

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (Request(age=5), "GRANT_STALE"),
        (Request(folder="src-x"), "PATH_BLOCKED"),
        (Request(writes=("src/a", "srcx")), "PATH_BLOCKED"),
        (Request(program="python3.11"), "BINARY_BLOCKED"),
        (Request(host="example.test.evil.test"), "EGRESS_BLOCKED"),
        (Request(host="example.test", port=22), "EGRESS_BLOCKED"),
        (Request(lands_as="op"), "ACTOR_BLOCKED"),
    ],
)
def test_a_grant_compares_whole_names(asked, code):
    grant = Grant("g", Role.REHEARSAL, ("src/",), ("src/",), ("python3",), ("example.test",), 5)
    authorize(grant, Request(4, "src/deep", ("src/a",), "python3", "EXAMPLE.test"))
    with pytest.raises(DeniedError, match=code):
        authorize(grant, asked, ("op",))
