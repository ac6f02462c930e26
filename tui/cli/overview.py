"""Finding the commands, and listing them in `sssf --help`: by task, with the everyday ones first."""

import importlib

import click

_MODULES = (
    "start",
    "live",
    "history",
    "checkpoints",
    "repair",
    "review",
    "worktrees",
    "setup",
    "doctor",
    "outbox",
    "proposals",
)
GROUPS = {
    "Work with an agent": {
        "claude": "Talk to Claude Code, beside the live diff",
        "codex": "The same for Codex",
        "pi": "The same for pi",
        "run": "Take a request through a workflow",
        "exec": "Supervise any command",
        "watch": "Guard an agent that runs in another terminal",
    },
    "See what it did": {
        "runs": "List past runs",
        "diff": "Print a run's work as a patch",
        "show": "Tell one run's story",
        "log": "List a run's prompts and tool calls",
        "why": "Say which runs changed a path",
        "blame": "Say which prompt wrote each line of a file",
        "bisect": "Find the step of a run that broke a command",
        "breaches": "Browse past breaches and losses",
    },
    "Take it back": {
        "restore": "Put paths back as they were before a run",
        "undo": "Take back the last thing that sssf changed",
        "recover": "Finish a run that was killed",
    },
    "Live runs": {
        "ps": "List them",
        "attach": "Open one",
        "wait": "Wait for their end",
        "stop": "End one",
        "resume": "Go on with a workflow that did not finish",
    },
    "Tasks, started with --worktree": {
        "land": "Bring a task's work onto your branch, or push it",
        "hand-back": "Have its agent mend a conflict or a red check",
        "drop": "Save its work, and remove its worktree",
        "reopen": "Make its worktree again",
    },
    "Set up": {
        "demo": "Try sssf in a scratch repository",
        "init": "Write a short config",
        "check": "Validate the config, and show each boundary",
        "explain": "Say whether a path may be written, and why",
        "doctor": "Say what works on this machine",
        "gc": "Free the disk that old runs take",
        "completion": "Print a shell's completion script",
    },
    "The outbox and staged changes": {
        "outbox": "Review writes that wait for a flush",
        "rehearse": "Try a command in the sandbox",
        "proposal": "Review drafts that wait for a committer",
    },
}


class CommandsByTask(click.Group):
    """It loads modules only until it has the command that is wanted."""

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        for module in _MODULES:
            if name in self.commands:
                break
            for command in importlib.import_module(f"sssf.tui.cli.{module}").COMMANDS:
                self.add_command(command)
        return self.commands.get(name)

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(name for commands in GROUPS.values() for name in commands if self.get_command(context, name))

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        known = self.list_commands(context)
        width = max(len(name) for commands in GROUPS.values() for name in commands)
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items() if name in known])
