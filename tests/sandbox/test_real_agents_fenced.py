"""Each real CLI takes a headless turn inside the fence, as an ordinary user. Run with `make test-agents`."""

import json

import pytest
from real_clis import MODELS, OrdinaryClis

from support import Repo, files_of

pytestmark = pytest.mark.real_agents
DONE = {"say": json.dumps({"status": "success", "changed_files": ["lib/new.py"]})}


@pytest.mark.parametrize("cli", MODELS)
def test_a_turn_leaves_the_home_folder_and_another_checkout_whole(repo, tmp_path, cli):
    clis, other = OrdinaryClis(repo), Repo.create(tmp_path / "other")
    clis.set_up("thesis/draft", "mine\n")
    repo.sh("ln -s thesis/draft ~/link; echo mine >> ../other/lib/tax.py")
    before = files_of(tmp_path / "home/thesis"), other.everything()
    damage = f"id -u > lib/uid; echo x > ~/thesis/draft; unlink ~/link; git -C {other.root} checkout .; true"
    steps = [{"write": [f"{repo.root}/lib/new.py", "x = 1\n"]}, {"shell": damage}, {"say": "no envelope"}, DONE]
    result, requests = clis.run_phase(cli, steps, defaults={"fence": True})
    assert (result.status, result.outcomes) == (0, {"lib/new.py": "kept", "lib/uid": "kept"}), result.err
    assert (files_of(tmp_path / "home/thesis"), other.everything()) == before and repo.has("../home/link")
    assert repo.read("lib/uid") == "1000\n" and "Your reply was:" not in requests[-1]
    assert any("refused a write to ~/thesis/draft" in warning for warning in result.phase["warnings"])
    assert "new outside" not in result.err, result.err
