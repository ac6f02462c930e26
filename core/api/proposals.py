"""Proposals, which wait for a committer."""

from collections.abc import Iterator
from pathlib import Path

from sssf.core.api.live import refuse_if_agent
from sssf.core.base.text import decode, visible
from sssf.core.engine import secret_files
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.content import describe, file_header
from sssf.core.staging import proposal_records
from sssf.core.staging.proposal_records import Proposal, ProposalStatus

__all__ = ["Proposal", "ProposalStatus", "discard", "find", "listing", "patch"]


def listing(root: Path) -> list[Proposal]:
    with Workspace(root) as workspace:
        return proposal_records.load_proposals(workspace.ledger)


def find(root: Path, name: str) -> Proposal:
    with Workspace(root) as workspace:
        return proposal_records.find(workspace.ledger, name)


def discard(root: Path, name: str) -> Proposal:
    refuse_if_agent("discard a proposal")
    with Workspace(root) as workspace:
        return proposal_records.discard(workspace.ledger, name)


def patch(root: Path, proposal: Proposal) -> Iterator[str]:
    """The diff that would land, one file at a time."""
    with Workspace(root) as workspace:
        secrets = secret_files.known_to(workspace.ledger, proposal.run)
        for change in proposal.changes:
            header = decode(file_header(change.path, change.kind))
            if change.secret or (change.file and secrets.has_file_in(change.file)):
                yield f"{header}This file may hold secrets, so its diff is left out.\n"
                continue
            content = describe(change, workspace.store)
            words = "".join(f"{visible(line)}\n" for line in content.words)
            yield secrets.hide(header + words + (decode(content.diff.patch()) if content.diff else ""))
