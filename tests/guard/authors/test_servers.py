"""Work that the agent hands to a server is not taken for the user's. A mere question hands over none."""

import pytest
from turn_taking import WAITS, meanwhile

from sssf.core.base.system.witness.servers import server_behind


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "server"),
    [
        ("docker ps -a", ""),
        ("/usr/libexec/docker-compose compose logs web", ""),
        ("docker image ls", ""),
        ("systemctl --user status web", ""),
        ("docker run busybox ls", "docker"),
        ("docker compose run ps", "docker"),
        ("docker --context ps run busybox", "docker"),
        ("tmux ls ; send-keys make Enter", "tmux"),
        ("curl ps", "docker"),
    ],
)
def test_which_commands_hand_work_over(command, server):
    assert server_behind(command.replace(" ", "\0").encode(), b"/run/docker.sock", 0) == server.encode()


@pytest.mark.parametrize(("command", "author"), [("ls", "other"), ("new-window", "unsure")])
def test_the_user_s_file_stays_theirs_after_the_agent_has_asked_a_question(repo, command, author):
    process = repo.start(f"TMUX=$OUT/socket tmux {command}; {WAITS}")
    [change] = meanwhile(repo, process, "echo mine > notes/new")["phases"][0]["changes"]
    assert (change["author"], repo.has("notes/new")) == (author, author == "other")
