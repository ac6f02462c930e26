"""Random dirty trees and random agents: revert, undo, checkpoints and the live view must all be exact."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sssf.core.base.policy.boundary import Boundary, Rule
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.engine.recovery.plans import Repairer, direct_writer
from sssf.core.engine.recovery.rewinding import go_to
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.store.state.checkpoints import Moment, checkpoints_of
from sssf.core.store.state.documents import PhaseRecord
from support import files_of

EXAMPLES = int(os.environ.get("SSSF_TEST_EXAMPLES", "32"))
SHARDS = 4
NAMES = ["lib", "notes", "cart.py", "tax.py", "a b", "caf\udce9", "x.log", "[id]", ".env", "data"]
paths = st.one_of(
    st.sampled_from(
        ["lib/cart.py", "lib/tax.py", "notes/todo.md", "lib", "notes", ".gitignore", "data", "data/runs/1.db"]
    ),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join),
)
contents = st.sampled_from([b"", b"one\n", b"two\n", b"RATE = 1\n", b"a\r\nb", b"\0\xff"])
GIT = [
    "add -A",
    "add -N .",
    "commit -qam more",
    "commit -q --amend -m again",
    "reset -q --hard",
    "reset -q --soft HEAD~",
    "checkout -q .",
    "checkout -q --detach",
    "checkout -q side",
    "branch -qD side",
    "tag -f v1",
    "stash -q -u",
    "stash pop -q",
    "stash clear",
    "clean -qfdx",
    "rm -q --cached lib/tax.py",
    "update-index --assume-unchanged lib/cart.py",
    "update-index --skip-worktree notes/todo.md",
    "update-index --index-version 4",
    "merge -q --no-ff --no-commit side",
    "config some.key value",
    "gc -q --prune=now",
]
operations = st.one_of(
    st.tuples(st.just("write"), paths, contents),
    st.tuples(st.sampled_from(["remove", "mkdir", "pipe"]), paths, st.none()),
    st.tuples(st.just("chmod"), paths, st.sampled_from([0o700, 0o755, 0o750])),
    st.tuples(st.sampled_from(["rename", "link"]), paths, paths),
    st.tuples(st.just("git"), st.sampled_from(GIT), st.none()),
)


def remove(place):
    shutil.rmtree(place) if place.is_dir() and not place.is_symlink() else place.unlink(missing_ok=True)


class Supervised(RuleBasedStateMachine):
    template: Path

    @initialize(dirt=st.lists(operations, max_size=4))
    def make_a_dirty_tree(self, dirt):
        self.folder = Path(tempfile.mkdtemp(dir=self.template.parent))
        self.root = shutil.copytree(self.template, self.folder / "repo")
        for operation in dirt:
            self.perform(*operation)
        os.environ["SSSF_STATE_DIR"] = str(self.folder / "state")
        self.workspace = workspace = Workspace(self.root)
        self.snapshotter = Snapshotter(str(self.root), workspace.store, workspace.archive)
        # A folder with a log's name is rebuildable, and is entered only because a pattern names it. data/ is not named.
        boundary = Boundary("agent", writes=(), forbidden=("**/x.log/", "**/.env/"))
        snapshot = self.snapshotter.take(boundary)
        self.guard = Guard(self.snapshotter, snapshot, boundary, workspace.ledger)
        record = PhaseRecord("r_01_p", "r", "p", snapshot.id, snapshot.id, boundary)
        workspace.ledger.save(record)
        self.checkpointer = Checkpointer(workspace, record, self.guard)
        self.checkpointer.start(record, self.guard)
        self.moments = [files_of(self.root)]
        self.before = self.observe()

    def perform(self, verb, target, argument):
        place = self.root / target
        if verb == "git":
            subprocess.run(["git", *target.split()], cwd=self.root, capture_output=True, stdin=subprocess.DEVNULL)
            return
        with suppress(OSError):
            # Git waits for ever on a pipe that it takes for ignore rules.
            if (verb == "pipe" and target == ".gitignore") or (
                verb in ("rename", "link") and ".gitignore" in (target, argument)
            ):
                return
            if verb not in ("remove", "chmod", "rename"):
                place.parent.mkdir(parents=True, exist_ok=True)
            if verb == "write" and not place.is_fifo():
                place.write_bytes(argument)
            elif verb == "remove":
                remove(place)
            elif verb == "mkdir":
                place.mkdir()
            elif verb == "pipe":
                os.mkfifo(place)
            elif verb == "chmod":
                place.chmod(argument)
            elif verb == "rename":
                place.rename(self.root / argument)
            elif verb == "link":
                remove(place)
                place.symlink_to(argument)

    def observe(self):
        script = (
            "cat .git/HEAD .git/config .git/MERGE_HEAD; git ls-files -s -v --debug | grep -v '^  [cmdu]' |"
            " sed 's/size: [0-9]*//'; git for-each-ref refs/heads refs/tags; echo ===; git stash list --format='%H %gs'"
        )
        said = subprocess.run(["sh", "-c", script], cwd=self.root, capture_output=True).stdout
        state, _, stashes = said.partition(b"===\n")
        return files_of(self.root), state, stashes.splitlines()

    @rule(operation=operations, then=st.sampled_from(["nothing"] * 6 + ["look"] * 5 + ["checkpoint"] * 4 + ["check"]))
    def agent_acts(self, operation, then):
        self.perform(*operation)
        if then == "look":
            self.guard.refresh()
        elif then == "checkpoint":
            self.guard.refresh(git=False)
            self.checkpointer.note(self.guard.take_updated())
            self.checkpointer.take(Moment.TOOL)
            self.moments.append(files_of(self.root))
        elif then == "check":
            self.check()

    def check_checkpoints(self):
        """Latest first, so that each is reached from a tree that is not the run's own."""
        timeline = checkpoints_of(self.workspace.ledger, "r")
        for number in range(len(timeline), 0, -1):
            with direct_writer(self.workspace, "a test") as writer:
                plan = go_to(
                    Repairer(self.workspace, writer, lambda plan: None), timeline, number, [], keep_others=False
                )
            assert (plan.failures, plan.notes) == ({}, [])
            assert files_of(self.root) == self.moments[number - 1]

    def view(self):
        return {
            path: (c.kind, c.verdict, c.file and c.file.new and c.file.new[:2]) for path, c in self.guard.open.items()
        }

    def check(self):
        guard = self.guard
        guard.refresh()
        live = self.view()
        guard.rescan()
        assert live == self.view()

        agents = self.observe()
        action = Action("revert")
        results = reverting.revert(
            guard, lambda change: not change.left_alone or change.verdict.rule is Rule.IGNORED, action, "test"
        )
        assert [(change.path, change.problem) for change in results if change.problem] == []
        files, state, stashes = self.observe()
        assert (files, state) == self.before[:2]
        # A new stash is left alone, on top of those that were there.
        assert stashes[len(stashes) - len(self.before[2]) :] == self.before[2]
        assert guard.breaches == []

        assert reverting.apply(guard, Action("undo"), action.undoing) == {}
        assert self.observe() == agents

    def teardown(self):
        if hasattr(self, "before"):
            try:
                self.check()
                self.check_checkpoints()
            finally:
                self.snapshotter.watcher.close()
                self.workspace.__exit__()
                shutil.rmtree(self.folder)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_revert_undo_and_the_live_view_are_exact(repo, shard):
    repo.sh(
        "rm -r .git/hooks; git tag v1; git switch -qc side; echo s >> lib/tax.py; git commit -qam s; git switch -q main"
    )
    repo.sh("echo m >> notes/todo.md; echo data/ >> .gitignore; git commit -qam m; git gc -q")
    repo.write("data/runs/1.db", "the only copy")
    machine = seed(shard)(type("Machine", (Supervised,), {"template": repo.root}))
    chosen = settings(
        max_examples=EXAMPLES // SHARDS,
        stateful_step_count=8,
        deadline=None,
        database=None,
        # Shrinking a failure takes five minutes, which only a soak can spare.
        phases=list(Phase) if "SSSF_TEST_EXAMPLES" in os.environ else [Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=chosen)
