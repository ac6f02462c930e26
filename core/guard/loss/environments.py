"""One row for each environment whose packages the agent has changed."""

import os
import time
from collections.abc import Callable

from sssf.core.base.model.change import Author
from sssf.core.base.model.packages import Changed, changes_between, summary_of
from sssf.core.base.policy.boundary import GIT_IGNORED, Rule, Verdict
from sssf.core.base.system.witness import packages
from sssf.core.base.text import decode
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.guard.authors.held_tally import SETTLES_IN
from sssf.core.guard.judge import ChangeFacts
from sssf.core.guard.snapshot.scope import LiveScope


class Environments:
    """`is_edited` says whether a file that the witness held still differs."""

    def __init__(self, scope: LiveScope, evidence: AuthorEvidence, is_edited: Callable[[str], bool]) -> None:
        self._scope = scope
        self._evidence = evidence
        self._is_edited = is_edited
        self._listed_at: dict[str, int] = {}

    def changed(self) -> Changed:
        """In all environments, as they are now."""
        changed: Changed = {}
        for path in self._evidence.tally.environments:
            changed |= self._changed_in(path, must_list=True)
        return changed

    def facts_of(self, path: str, scanned: ChangeFacts | None) -> ChangeFacts | None:
        """`scanned` is what the scan made of the same folder."""
        if not (summary := summary_of(self._changed_in(path, must_list=False))):
            return None
        facts = scanned or ChangeFacts(path, (), GIT_IGNORED, os.path.join(self._scope.root, path))
        facts.by_rule = Verdict(Rule.PACKAGES, False, summary)
        facts.fate = facts.fate._replace(note=f"Packages in {path}: {summary}.")
        facts.left_alone = True
        facts.author = Author.AGENT
        facts.command = self._evidence.tally.environments[path].command.line
        return facts

    def _changed_in(self, path: str, must_list: bool) -> Changed:
        evidence = self._evidence
        environment = evidence.tally.environments[path]
        if evidence.author_of(environment.command) is not Author.AGENT:
            return {}
        # A listing can take a thousand reads, so a live look waits until the installer has finished.
        settled_at = environment.at + SETTLES_IN * 1e9
        must_list = must_list or self._scope.is_full_scan or time.time_ns() > settled_at
        if must_list and self._listed_at.get(path, 0) < settled_at:
            self._listed_at[path] = time.time_ns()
            evidence.installed[path] = packages.installed(os.fsencode(os.path.join(self._scope.root, path)))
        edited = filter(self._is_edited, evidence.tally.rows_below(path))
        patched = {decode(packages.package_of(os.fsencode(each))) for each in edited}
        return changes_between(environment.before, evidence.installed.get(path, environment.before), patched)
