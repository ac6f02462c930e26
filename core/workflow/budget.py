"""The limits on what a run may spend, and whether they can be held to."""

from sssf.core.config.model import Agent, Defaults
from sssf.core.store.state.documents import RunRecord


def overspent(limits: Defaults, record: RunRecord, pending_tokens: int = 0) -> str:
    """Which limit the run has reached, in words. Empty if none."""
    if limits.max_run_cost and round(record.cost, 6) >= limits.max_run_cost:
        return f"the run has cost ${record.cost:.4f}, and max_run_cost is ${limits.max_run_cost:g}"
    tokens = record.tokens + pending_tokens
    if limits.max_run_tokens and tokens >= limits.max_run_tokens:
        return f"the run has used {tokens:,} tokens, and max_run_tokens is {limits.max_run_tokens:,}"
    return ""


def uncounted(limits: Defaults, has_cost: bool, has_tokens: bool) -> str:
    """Which limit does not count an agent that reports only so much, in words. Empty if each does."""
    if limits.max_run_cost and not has_cost:
        return "it reports no cost, so max_run_cost does not count it"
    if limits.max_run_tokens and not has_tokens:
        return "it reports no tokens, so max_run_tokens does not count it"
    return ""


def unbounded(limits: Defaults, agent: Agent, has_cost: bool, has_tokens: bool) -> str:
    """Why such an agent may not run: the user asked for a limit, and none that they set would end it."""
    is_counted = (limits.max_run_cost and has_cost) or (limits.max_run_tokens and has_tokens)
    if is_counted or not (limits.max_run_cost or limits.max_run_tokens):
        return ""
    if has_tokens:
        return (
            f"{agent.model or agent.coding_agent} reports no cost, so max_run_cost cannot be enforced."
            " Set max_run_tokens under `defaults` too, which bounds every agent that reports tokens."
        )
    if has_cost:
        return "it reports no tokens, so max_run_tokens cannot be enforced. Set max_run_cost under `defaults` too."
    if agent.timeout_seconds:
        return ""
    return (
        "it reports no cost and no tokens, so neither max_run_cost nor max_run_tokens can be enforced."
        " Give it `timeout_seconds`, to bound it by time."
    )
