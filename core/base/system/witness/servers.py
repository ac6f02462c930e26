"""Servers that write files for whoever calls them. They run outside the agent's processes, so they are not heard."""

import os

_CLIENTS = frozenset(
    b"""
    docker docker-compose docker-buildx podman podman-remote nerdctl buildctl kubectl lxc incus devcontainer
    tmux screen zellij emacsclient nvr systemd-run systemctl supervisorctl pm2 pueue tsp watchman
    jupyter jupyter-run jupyter-console gradle gradlew bazel bazelisk buck2 mvnd sbt sbtn bloop sccache nx turbo
    dotnet spring dmypy eslint_d prettierd
    """.split()
)
# Gradle's and sbt's clients are `java`, and Bazel's is renamed.
_IN_COMMAND_LINES = {b"gradle-wrapper.jar": b"gradle", b"org.gradle.": b"gradle", b"sbt-launch": b"sbt"}
_IN_SOCKET_NAMES = (b"docker", b"podman", b"containerd", b"buildkit", b"tmux", b"zellij", b"nvim", b"emacs")
_PORTS = {2375: b"docker", 2376: b"docker", 8888: b"jupyter"}
# Every program that looks up a user or logs a line connects to one of these.
_HARMLESS_SOCKETS = (b"/nscd/", b"/dev/log", b"/systemd/userdb/", b"/systemd/resolve/", b"/systemd/journal/")
_QUESTIONS_FOR_CONTAINERS = b"ps ls images inspect logs version info top stats port events history df"
# The commands by which a client only asks its server something.
_QUESTIONS = {
    **dict.fromkeys((b"docker", b"docker-compose", b"podman", b"nerdctl"), _QUESTIONS_FOR_CONTAINERS),
    b"tmux": b"ls list-sessions list-windows list-panes has-session capture-pane show-options show-environment",
    b"kubectl": b"get describe logs version top",
    b"systemctl": b"status show cat is-active is-enabled list-units",
    b"supervisorctl": b"status",
}
# Words that come before such a command, as in `docker compose ps`.
_GROUPS = (b"compose", b"container", b"image", b"volume", b"network", b"system", b"--user")


def _only_asks(words: list[bytes]) -> bool:
    """An option before the command might be anything, and a semicolon begins another of tmux's."""
    command = next((word for word in words[1:] if word not in _GROUPS), b"")
    questions = _QUESTIONS.get(os.path.basename(words[0]), b"").split()
    return command in questions and not any(word.endswith(b";") for word in words)


def server_behind(command_line: bytes, socket_name: bytes, port: int) -> bytes:
    """The server that a connection hands work to, or nothing. `port` is 0 for a socket that has a name."""
    words = command_line.split(b"\0")
    if any(name in socket_name for name in _HARMLESS_SOCKETS) or _only_asks(words):
        return b""
    # A script's name comes after its interpreter's.
    programs = [os.path.basename(word) for word in words[:2]]
    found = [
        *(name for name in programs if name in _CLIENTS),
        *(name for mark, name in _IN_COMMAND_LINES.items() if mark in command_line),
        *(name for name in _IN_SOCKET_NAMES if name in socket_name),
        _PORTS.get(port, b""),
    ]
    return found[0]
