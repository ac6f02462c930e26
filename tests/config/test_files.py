import pytest

from sssf.core.base.errors import ConfigError, UsageError
from sssf.core.config.files import LARGEST_TEXT, find_config, request_from

pytestmark = pytest.mark.quick


def test_a_config_is_found_under_either_extension_but_not_under_both(tmp_path):
    assert find_config(tmp_path) is None
    (tmp_path / "sssf.config.yml").touch()
    assert find_config(tmp_path) == tmp_path / "sssf.config.yml"
    (tmp_path / "sssf.config.yaml").touch()
    with pytest.raises(ConfigError, match="two configs"):
        find_config(tmp_path)


@pytest.mark.parametrize(
    "name", ["sssf.yaml", ".sssf.yml", "SSSF.config.yaml", "sssf.config.yaml.txt", "sssf-config.json"]
)
def test_a_misnamed_config_is_not_passed_over(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(ConfigError, match=f"{name} is not read"):
        find_config(tmp_path)


@pytest.fixture
def requests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()
    for name in ("specs/health.md", "my request.txt", "README.md", "home/ask.md"):
        (tmp_path / name).write_bytes("Add it.\r\n".encode("utf-8-sig"))
    (tmp_path / "wide.md").write_bytes("Add it.".encode("utf-16-le"))
    (tmp_path / "empty.md").write_text("\n")


def test_a_request_is_a_file_s_text_or_else_itself(requests):
    assert {request_from(name) for name in ("specs/health.md", "my request.txt", "~/ask.md")} == {"Add it.\n"}
    for text in ("fix README.md", "write specs/new.md", "specs", "https://example.com/a.md", "x" * 5000, "node.js"):
        assert request_from(text) == text


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("specs/helth.md", "Did you mean specs/health.md"),
        ("spec/health.md", "there is no file"),
        ("my requst.txt", "Did you mean my request.txt"),
        ("wide.md", "not UTF-8"),
        ("empty.md", "is empty"),
        ("/dev/zero", "not UTF-8"),
    ],
)
def test_a_request_that_cannot_be_what_was_meant_is_refused(requests, typed, words):
    with pytest.raises(UsageError, match=words):
        request_from(typed)


def test_a_request_has_a_limit(tmp_path):
    (tmp_path / "long.md").write_text("x" * (LARGEST_TEXT + 1))
    with pytest.raises(UsageError, match="limit of 8 MiB"):
        request_from(str(tmp_path / "long.md"))
