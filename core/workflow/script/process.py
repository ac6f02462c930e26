"""The process of a workflow file. Its standard input is the channel to the run.

Arguments: the file, and the root of the checkout that it comes from, which need not be the tree that is worked in.
"""

import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from sssf.core.workflow.authoring import Run
from sssf.core.workflow.calls import Answer, Call, Judge, NoMoreCalls, PhaseError, WorkflowError
from sssf.core.workflow.script.messages import AskGate, AskPerson, CallRefused, Crashed, Fail, Finished, Loaded, Parse

_OUR_FOLDER = Path(__file__).parents[2]


def _is_authors(file: str) -> bool:
    """Neither ours, nor Python's, nor an installed package's."""
    place = Path(file)
    is_library = "site-packages" in place.parts or place.is_relative_to(Path(os.__file__).parent)
    return place.is_absolute() and not is_library and not place.is_relative_to(_OUR_FOLDER)


def explained(error: BaseException, file: Path, root: Path) -> str:
    def shown(name: str) -> str:
        return str(Path(name).relative_to(root)) if Path(name).is_relative_to(root) else name

    if isinstance(error, SyntaxError) and error.filename and _is_authors(error.filename):
        return f"{shown(error.filename)}:{error.lineno or 1}: {type(error).__name__}: {error.msg}"
    what = str(error) if isinstance(error, WorkflowError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_authors(frame.filename)]
    if not frames:
        return f"{shown(str(file))}: {what}"
    last = frames.pop()
    lines = [f"{shown(last.filename)}:{last.lineno}: {what}", f"    {last.line}"]
    lines += [f"  called from {shown(frame.filename)}:{frame.lineno}" for frame in reversed(frames[-10:])]
    return "\n".join(lines)


class RemoteEngine:
    def __init__(self, file: Path, root: Path) -> None:
        self._file = file
        self._root = root
        self._inherited = dict(os.environ)
        self._channel = Connection(os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def send(self, message: object) -> None:
        try:
            self._channel.send(message)
        except OSError:
            raise NoMoreCalls from None

    def receive(self) -> Any:
        try:
            message = self._channel.recv()
        except (EOFError, OSError):
            raise NoMoreCalls from None
        if isinstance(message, CallRefused):
            raise WorkflowError(message.reason)
        return message

    def report_crash(self, error: BaseException) -> None:
        self.send(Crashed(explained(error, self._file, self._root)))

    def perform(self, call: Call, judge: Judge | None) -> Answer:
        env = self._changed_variables() | call.step.env
        self.send(replace(call, step=call.step.model_copy(update={"env": env})))
        while not isinstance(message := self.receive(), Answer):
            assert judge
            self._judge(judge, message)
        return message

    def _changed_variables(self) -> dict[str, str | None]:
        names = self._inherited.keys() | os.environ.keys()
        return {name: os.environ.get(name) for name in names if os.environ.get(name) != self._inherited.get(name)}

    def needs_person(self, reason: str) -> None:
        self.send(AskPerson(reason))
        self.receive()

    def _judge(self, judge: Judge, question: Parse | AskGate) -> None:
        try:
            if isinstance(question, Parse):
                self.send(judge.parse(question.reply))
            else:
                self.send(judge.complaints(question.gate, question.reply))
        except (Exception, SystemExit) as error:
            self.report_crash(error)

    def fail(self, reason: str, redo: str | None) -> NoReturn:
        self.send(Fail(reason, redo))
        self.receive()
        raise NoMoreCalls


def _load(file: Path) -> Callable[[Run], object]:
    """From its source, never from cached bytecode, which is not protected."""
    module = types.ModuleType("sssf_workflow")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    # Last, so that no new file in the work tree can stand in for a library.
    sys.path.append(str(file.parent))
    sys.argv = [str(file)]
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    workflow: Callable[[Run], object] | None = vars(module).get("workflow")
    if not callable(workflow):
        raise WorkflowError("it has no `def workflow(run)`")
    if inspect.iscoroutinefunction(workflow) or inspect.isgeneratorfunction(workflow):
        raise WorkflowError("`workflow` must be a plain function, with no `async` or `yield`")
    return workflow


def _own_files(file: Path, root: Path) -> tuple[Path, ...]:
    """Beside a file at the root is the whole project, which is not the workflow's."""
    imported = (vars(module).get("__file__") for module in list(sys.modules.values()) if inspect.ismodule(module))
    places = (Path(name) for name in imported if isinstance(name, str) and _is_authors(name))
    folder = file.parent
    return tuple(p for p in places if p.parent == folder or (folder != root and p.is_relative_to(folder)))


def main(file: Path, root: Path) -> None:
    engine = RemoteEngine(file, root)
    try:
        workflow = _load(file)
    except BaseException as error:
        engine.report_crash(error)
        return
    engine.send(Loaded((file, *_own_files(file, root))))
    run = Run(engine, engine.receive())
    try:
        workflow(run)
    except NoMoreCalls:
        return
    except PhaseError as failure:
        engine.send(Finished(str(failure)))
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            engine.send(Finished())
        else:
            engine.report_crash(error)
    else:
        engine.send(Finished())


if __name__ == "__main__":
    with suppress(NoMoreCalls, KeyboardInterrupt):
        main(Path(sys.argv[1]), Path(sys.argv[2]))
