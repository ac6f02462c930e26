"""A scout reads the request, and the agent that owns that part of the code builds it.

The config needs agents named `frontend` and `backend`, each with its own `writes`.
"""

from typing import Literal

from pydantic import Field

from sssf.core.api import Envelope, Run


class Triage(Envelope):
    area: Literal["frontend", "backend"] = Field(description="where most of the work lies")
    files: list[str] = Field(description="the files to start from")


def workflow(run: Run) -> None:
    def files_exist(triage: Triage) -> list[str]:
        return [f"{name} does not exist" for name in triage.files if not (run.root / name).exists()]

    triage = run.agent("triage", agent="scout", output=Triage, gates=[files_exist], retries=1).envelope
    print(f"This is {triage.area} work.")
    run.agent("build", agent=triage.area, output="build", gates=["diff_matches_claims"], retries=1)
    if not run.check("test", "test").passed:
        run.fail("the tests are red")
    run.commit("commit")
