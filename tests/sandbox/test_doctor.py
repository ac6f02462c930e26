import pytest


@pytest.fixture
def bare(repo):
    """A machine with git and nothing else."""
    repo.sh("mkdir ../bin; ln -s $(which git) ../bin")
    return {"PATH": str(repo.root.parent / "bin")}


def findings(result):
    return {check["check"]: (check["status"], check["detail"]) for check in result.json["checks"]}


def test_what_is_optional_gets_its_cure_and_fails_nothing(repo, bare):
    result = repo.sssf("doctor", "--json", env=bare)
    found = findings(result)
    assert (result.status, found["config"]) == (0, ("ok", "sssf.config.yaml"))
    assert "apt install bubblewrap" in found["fence"][1] and "npm install -g" in found["claude"][1]
    outside = repo.sssf("doctor", cwd="../home", env=bare)
    assert outside.status == 0 and "git init" in outside.out


@pytest.mark.parametrize(
    ("damage", "check", "cure"),
    [
        ("rm ../bin/git", "git", "apt install git"),
        ("touch ../state", "state", "SSSF_STATE_DIR"),
        ("echo 'agents: [' > sssf.config.yaml", "config", "sssf.config.yaml:"),
        ("echo 'defaults: {fence: true}' > sssf.config.yaml", "config", "fence: false"),
    ],
)
def test_what_would_stop_a_run_fails_it(repo, bare, damage, check, cure):
    repo.sh(damage)
    result = repo.sssf("doctor", "--json", env=bare)
    status, detail = findings(result)[check]
    assert (result.status, status) == (1, "broken") and cure in detail
