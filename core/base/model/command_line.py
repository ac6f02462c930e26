"""What the arguments mean that a person gives an agent CLI."""

from collections.abc import Iterator, Sequence
from dataclasses import field
from enum import Enum, auto
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass


class Use(Enum):
    CONVERSATION = auto()
    # It answers once, with no screen.
    PRINT = auto()
    # No agent works, as for a login.
    CHORE = auto()
    # The agent works in a daemon, in another window or on another machine.
    ELSEWHERE = auto()


class _Grammar(NamedTuple):
    """Each field is a list of words. A flag that is in none takes the next word, unless that has a space."""

    # Flags by what follows them: nothing, one word, a word unless it is a flag, or every word up to the next flag.
    bare: str
    valued: str
    optional: str = ""
    several: str = ""
    # The flags and subcommands of each use.
    prints: str = ""
    chores: str = ""
    elsewhere: str = ""
    # Those that choose where a conversation begins. They are left out when it is taken up again.
    openers: str = ""
    resume: str = "--resume"
    folder: str = ""


_GRAMMARS = {
    "claude": _Grammar(
        bare="""-p --print -c --continue --dangerously-skip-permissions --allow-dangerously-skip-permissions --verbose
            --bare --brief --chrome --no-chrome --ide --fork-session --strict-mcp-config --disable-slash-commands
            --safe-mode --restricted --no-session-persistence --include-partial-messages --include-hook-events""",
        valued="""--agent --agents --append-system-prompt --system-prompt --settings --json-schema -n --name --model
            --plugin-dir --debug-file --append-system-prompt-file --system-prompt-file --session-id""",
        optional="-r --resume -w --worktree -d --debug --from-pr --remote-control --teleport --prompt-suggestions",
        several="""--add-dir --allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools --betas --file
            --mcp-config""",
        prints="-p --print",
        chores="""-h --help -v --version accept-program auth auto-mode config doctor import install logs mcp plugin
            plugins purge rm setup-token stop kill ultrareview update upgrade""",
        elsewhere="--bg --background --cloud --desktop --environment --tmux agents attach gateway respawn",
        openers="-c --continue -r --resume --fork-session --session-id --from-pr --teleport -w --worktree",
    ),
    "codex": _Grammar(
        bare="""--oss --search --no-alt-screen --no-daemon --approve-for-me --full-auto --yolo --strict-config
            --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust --worktree --json --ephemeral
            --last --all --skip-git-repo-check --trust --ignore-user-config --ignore-rules --include-non-interactive""",
        valued="-c --config -C --cd --add-dir -m --model -p --profile -o --output-last-message --output-schema",
        several="-i --image",
        prints="exec e review",
        chores="""-h --help -V --version help login logout mcp plugin completion update doctor debug archive unarchive
            delete features migrate-rollouts migrate-nfs-db""",
        elsewhere="""--cloud --remote agents app app-server apply cloud exec-server mcp-server queue remote-control
            sandbox""",
        openers="resume fork review --last --all --include-non-interactive --worktree -i --image",
        resume="resume",
        folder="-C --cd",
    ),
    "pi": _Grammar(
        bare="""-p --print -c --continue -r --resume --no-session --no-tools -nt --no-builtin-tools -nbt --no-extensions
            -ne --no-mcp --no-skills -ns --no-prompt-templates -np --no-themes --no-context-files -nc --verbose
            --approve -a --no-approve -na --offline""",
        valued="--system-prompt --append-system-prompt --name -n --session --session-dir --extension -e --skill --mode",
        prints="-p --print --mode=json --mode=rpc",
        chores="-h --help -v --version --export --list-models install remove uninstall update list config auth mcp",
        openers="-c --continue -r --resume --session --session-id --fork",
        resume="--session",
    ),
}


@dataclass
class _Part:
    """A flag with its values, a subcommand, or with no `name`, a plain word. `words` are as they were typed."""

    name: str
    words: list[str] = field(default_factory=list)

    @property
    def value(self) -> str:
        return self.words[1] if len(self.words) > 1 else self.words[0].partition("=")[2]

    def is_among(self, names: str) -> bool:
        return bool(self.name) and not {self.name, f"{self.name}={self.value}"}.isdisjoint(names.split())


def _parts(grammar: _Grammar, arguments: Sequence[str]) -> Iterator[_Part]:
    subcommands = f"{grammar.prints} {grammar.chores} {grammar.elsewhere} {grammar.openers}".split()
    rest = list(arguments)
    while rest:
        word = rest.pop(0)
        if word == "--":
            yield _Part(word, [word])
            yield from (_Part("", [each]) for each in rest)
            return
        if not word.startswith("-") or word == "-":
            yield _Part(word if word in subcommands else "", [word])
            # Only `codex exec` has subcommands of its own.
            subcommands = grammar.openers.split() if word in grammar.prints.split() else []
            continue
        part = _Part(word.partition("=")[0], [word])
        while rest and "=" not in word and _takes(grammar, part, rest[0], subcommands):
            part.words.append(rest.pop(0))
        yield part


def _takes(grammar: _Grammar, flag: _Part, word: str, subcommands: list[str]) -> bool:
    if flag.is_among(grammar.several):
        return not word.startswith("-")
    if len(flag.words) > 1 or flag.is_among(grammar.bare):
        return False
    if flag.is_among(grammar.valued):
        return True
    is_plain = len(word.split()) < 2 and word not in subcommands
    return not word.startswith("-") and (flag.is_among(grammar.optional) or is_plain)


class CommandLine:
    """`command` is claude, codex or pi, and its arguments."""

    def __init__(self, command: Sequence[str]) -> None:
        self._program, *arguments = command
        self._grammar = _GRAMMARS[self._program]
        self._parts = list(_parts(self._grammar, arguments))

    def _among(self, names: str) -> list[_Part]:
        return [part for part in self._parts if part.is_among(names)]

    @property
    def use(self) -> Use:
        grammar = self._grammar
        uses = {Use.CHORE: grammar.chores, Use.ELSEWHERE: grammar.elsewhere, Use.PRINT: grammar.prints}
        return next((use for use, names in uses.items() if self._among(names)), Use.CONVERSATION)

    @property
    def elsewhere(self) -> str:
        """The argument that makes its use `ELSEWHERE`."""
        return self._among(self._grammar.elsewhere)[0].name

    @property
    def prompt(self) -> str:
        words = [part.words[0] for part in self._parts if not part.name and part.words != ["-"]]
        names_a_conversation = self._among("resume fork") and not self._among("--last")
        return " ".join(words[1:] if names_a_conversation else words)

    @property
    def folder(self) -> str:
        """Where it is told to work, if not here."""
        return next((part.value for part in self._among(self._grammar.folder)), "")

    def without_folder(self) -> tuple[str, ...]:
        return self._spelled(part for part in self._parts if not part.is_among(self._grammar.folder))

    def _spelled(self, parts: Iterator[_Part]) -> tuple[str, ...]:
        return (self._program, *(word for part in parts for word in part.words))

    def going_on(self, conversation: str, prompt: str, prints: bool) -> tuple[str, ...]:
        """The same flags, for another prompt in this conversation, or with none, in a new one."""
        grammar = self._grammar
        words = self._spelled(part for part in self._parts if part.name and not part.is_among(f"{grammar.openers} --"))
        if (prints or self.use is Use.PRINT) and CommandLine(words).use is not Use.PRINT:
            words += (grammar.prints.split()[0],)
        if conversation:
            words += (grammar.resume, conversation)
        return (*words, "--", prompt)
