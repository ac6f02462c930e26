"""Committing a run's work through `git commit` on an index of our own, so that the user's hooks and signing apply."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing

from sssf.core.base.errors import Denial
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta
from sssf.core.base.protocol.events import AgentActed
from sssf.core.base.secrets import Secrets
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git import user as user_git
from sssf.core.base.text import encode, visible, without_controls
from sssf.core.engine import stashes
from sssf.core.engine.commit.journal import CommitJournal, PendingCommit, Settled, put_back_shelved_work
from sssf.core.engine.commit.landings import TRAILER, Landing
from sssf.core.engine.commit.plan import CommitPlan, Planner
from sssf.core.engine.commit.work import first_snapshot, later_edits
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, Listener
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.hashing import hash_bytes

_TIME_FOR_HOOKS = 1800
_MOST_NAMED = 10


class CommitRefused(PhaseFailed):
    """Git or one of its hooks said no."""


@dataclass(frozen=True)
class Message:
    text: str
    trailers: Sequence[tuple[str, str]] = ()

    def for_git(self, secrets: Secrets) -> str:
        """The message with no secret or control character. An agent wrote it, so it may bring no trailer of ours."""
        text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", self.text).replace("\r\n", "\n").replace("\r", "\n")
        text = secrets.hide_with_lookalikes(without_controls(text))
        text = re.sub(rf"(?im)^[^\S\n]*{TRAILER}.*$", "", text).strip() or "sssf: changes"
        trailers = (f"{TRAILER}{name}: {visible(secrets.hide_with_lookalikes(v))}\n" for name, v in self.trailers)
        return f"{text}\n\n{''.join(trailers)}"

    @classmethod
    def subject_from(cls, text: str, secrets: Secrets, longest: int) -> str:
        """The secrets are hidden before the line is cut, or the start of one would stay."""
        return secrets.hide_with_lookalikes(text).strip().partition("\n")[0][:longest]


def listed(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more


class Committer:
    """Plans when it is made, and raises then if the work cannot be committed."""

    def __init__(self, phase: Phase, work: Sequence[Delta]) -> None:
        run = phase.run
        snapshot = phase.real.snapshot
        self._phase = phase
        self._work = work
        self._repo = snapshot.repos[""].dirs
        planner = Planner(
            run.config.root, run.workspace.store, snapshot, run.origin or snapshot, first_snapshot(run, snapshot)
        )
        records = PhaseRecord.find(run.workspace.ledger, run=run.id)
        self.plan: CommitPlan = planner.plan(work, stashes.taken_out(records))

    def commit(
        self, message: Message, landing: Landing | None = None, write_files: Callable[[], None] = lambda: None
    ) -> str | None:
        """Returns None if there was nothing to commit. A landing's files are written here, and go if it fails."""
        phase, run = self._phase, self._phase.run
        if self.plan.nested:
            phase.warn(f"not committed, being in a submodule or nested repository: {listed(self.plan.nested)}")
        who = [("Run", run.id), ("Actor", run.workspace.actor)]
        message = Message(message.text, [*who, *message.trailers])
        journal = CommitJournal(run.workspace, PendingCommit(phase.record.id, run.id, self._repo, self.plan, landing))
        phase.view.expect_writes()
        journal.begin()
        try:
            write_files()
            self._refuse_if_edited()
            journal.stage()
            if self.plan.goals:
                self._run_git(message)
        except BaseException:
            phase.real.scanner.git.clear_stale_locks()
            self._note(journal.settle(), message)
            with closing(journal):
                self._put_back_shelved_work()
            raise
        settled = journal.settle(git_succeeded=True)
        journal.close()
        if settled.stray:
            reason = f"a hook changed {listed(settled.stray)} in the commit, so the commit was taken back"
            raise PhaseFailed(reason, Denial.PROPOSAL_CHANGED if landing else None)
        self._note(settled, message)
        return settled.commit

    def _refuse_if_edited(self) -> None:
        if edits := later_edits(self._phase.real.journal.restorer, self._work, self._phase.run.record.others_versions):
            paths = listed([edit.path for edit in edits])
            raise PhaseFailed(f"nothing was committed, since {paths} changed at the last moment. Resume the run.")

    def _put_back_shelved_work(self) -> None:
        put_back_shelved_work(self._phase.real, self._phase.run.id, self._phase.record.id)

    def _execute(self, argv: list[str], env: dict[str, str], stdin: bytes, limits: Limits, listen: Listener) -> int:
        return self._phase.execute(argv, str(self._phase.run.config.root), env, stdin, limits, listen)

    def _run_git(self, message: Message) -> None:
        phase = self._phase
        root = phase.run.config.root
        output = Tail(2000)
        echo = Echo(phase.notify)

        def listen(chunk: bytes, is_error: bool) -> None:
            output.add(chunk)
            echo(chunk, is_error)

        text = message.for_git(phase.run.secrets)
        phase.notify(AgentActed("command", f"git commit: {text.splitlines()[0]}"))
        with tempfile.TemporaryDirectory(dir=phase.run.workspace.store.scratch) as folder:
            own_index = {"GIT_INDEX_FILE": f"{folder}/index"}
            git.git("read-tree", self.plan.head or "--empty", cwd=root, env=own_index)
            git.git("update-index", "-z", "--index-info", cwd=root, env=own_index, stdin=self._index_info())
            argv = ["git", "commit", "--quiet", "--cleanup=whitespace", "--file=-"]
            env = user_git.environment(phase.environment) | own_index
            status = self._execute(argv, env, text.encode(), Limits(_TIME_FOR_HOOKS), listen)
        if status:
            raise CommitRefused(f"git commit failed, so nothing was committed: {output.text.strip()[-800:]}")

    def _index_info(self) -> bytes:
        """Removals come first, since a file may take the place of a folder."""
        nothing = "0" * len(hash_bytes(b"", self._repo.algorithm))
        removals = [f"0 {nothing}\t{path}\0" for path, blob in self.plan.goals.items() if not blob]
        additions = [f"{blob.mode} {blob.oid}\t{path}\0" for path, blob in self.plan.goals.items() if blob]
        return encode("".join(removals + additions))

    def _note(self, settled: Settled, message: Message) -> None:
        if settled.commit:
            self._phase.describe(commit=settled.commit)
            about = {"message": message.text, "paths": list(self.plan.goals), "trailers": message.trailers}
            self._phase.event("log", "commit", {"sha": settled.commit, **about})
