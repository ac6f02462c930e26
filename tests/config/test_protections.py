"""A protection covers what was meant, is refused with its cause, or names what it leaves open."""

import json

import pytest

from sssf.core.base.errors import ConfigError
from sssf.core.base.policy.boundary import Facts
from sssf.core.config.loading import Config

pytestmark = pytest.mark.quick


@pytest.fixture
def load(repo):
    repo.sh("mkdir -p secrets tests/acceptance 'My Docs'; touch secrets/db.txt tests/acceptance/a.py 'My Docs/a,b'")
    repo.commit()

    def loaded(*patterns, key="protected_files"):
        repo.write("sssf.config.yaml", json.dumps({"defaults": {key: patterns}}))
        return Config.load(repo.root)

    return loaded


def covers(config, path):
    return config.boundary(config.agent("builder")).judge(path, Facts(tracked=True)).breach


@pytest.mark.parametrize("key", ["protected_files", "forbidden_globs"])
def test_a_pattern_that_matches_only_folders_covers_what_is_in_them(repo, load, key):
    repo.sh("mkdir App.xcodeproj; touch App.xcodeproj/p")
    for pattern, path in [
        ("**/*secret*", "secrets/db.txt"),
        ("tests/*", "tests/acceptance/a.py"),
        ("**/acceptance", "tests/acceptance/a.py"),
        ("*.xcodeproj", "App.xcodeproj/p"),
        ("**/not_there_yet", "lib/not_there_yet/a"),
        ("My Docs/*,b", "My Docs/a,b"),
        ("Later Notes/", "Later Notes/a"),
    ]:
        config = load(pattern, key=key)
        assert (pattern, covers(config, path), covers(config, "lib/tax.py"), config.warnings) == (
            pattern,
            True,
            False,
            (),
        )


def test_a_plain_mistake_is_refused_with_its_cause(repo, load):
    for pattern, cause in [
        ("exam/ tests/", "Write a list: ['exam/', 'tests/']"),
        ("exam tests", "Write a list"),
        ("exam/, tests/", "Write a list"),
        ("-exam/", "a space after its dash"),
        (f"{repo.root}/exam/", "Write exam/"),
        ("~/.ssh/", "nothing in them is expanded"),
        ("C:\\shop\\exam", "start at the repository's root"),
        ("**/*.{pem,key}", "braces are plain text"),
        ("^exam/.*$", "no regular expression"),
        ("'exam/'", "quotes are part"),
        ("Exam/", "the tree has exam"),
    ]:
        with pytest.raises(ConfigError, match=r"^sssf.config.yaml:1: defaults.protected_files\[1\]: ") as caught:
            load("lib/", pattern)
        assert cause in str(caught.value)


def test_one_that_could_mean_either_names_what_is_open_and_both_spellings(repo, load):
    repo.write("tests/conftest.py", "")
    for pattern, words, answers in [
        ("tests/*", ("tests/acceptance/ is left open", '"tests/*/"'), ("tests/*/", "!tests/acceptance/")),
        ("acceptance/", ("tests/acceptance/ is left open", '"**/acceptance/"', '"/acceptance/"'), ("tests/",)),
        ("*.txt", ("secrets/db.txt is left open", '"**/*.txt"', '"/*.txt"'), ("**/*.txt",)),
        ("tests/acceptence/", ('Did you mean "tests/acceptance"',), ()),
    ]:
        (warning,) = load(pattern).warnings
        assert all(word in warning for word in words), warning
        assert [load(pattern, answer).warnings for answer in answers] == [()] * len(answers)
    assert not covers(load("tests/*"), "tests/acceptance/a.py")
    assert "tests/acceptance/ is left open" in repo.exec("true", "builder").err


def test_an_agent_s_own_list_and_the_permit_s_are_read_the_same_way(repo, load):
    repo.write("sssf.config.yaml", "agents: [{name: builder, protected_files: ['**/acceptance']}]")
    repo.write("permits.json", '{"forbidden_globs": ["**/*secret*"]}')
    assert covers(Config.load(repo.root), "tests/acceptance/a.py") and covers(Config.load(repo.root), "secrets/db.txt")
    repo.write("permits.json", '{"forbidden_globs": ["a/, b/"]}')
    with pytest.raises(ConfigError, match=r"^permits.json:1: forbidden_globs"):
        Config.load(repo.root)
