"""What tests, skips, assertions and a loosened test command look like, for each family of test runners."""

import re
from typing import NamedTuple


class Family(NamedTuple):
    """Each is a regular expression. `files` is for a path, and `test` finds a test's start and its `name` in a text.

    The others are for one line. `leaves` ends a test at once, and `lead` is what stands above a test and belongs to it.
    """

    files: re.Pattern[str]
    test: re.Pattern[str]
    skip: re.Pattern[str]
    assertion: re.Pattern[str]
    vacuous: re.Pattern[str]
    leaves: re.Pattern[str]
    comment: str
    lead: tuple[str, ...] = ()


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.MULTILINE)


_SAME_TWICE = r"(?P<one>[\w.]{1,80}), (?P=one)[,)]"

FAMILIES = {
    "pytest, unittest": Family(
        files=_any(r"(^|/)(test[^/]*|[^/]*_tests?|conftest)\.py$", r"(^|/)test(s|ing)?/.*\.py$"),
        test=_any(r"^[ \t]*(?:async )?def (?P<name>test\w*)"),
        skip=_any(
            r"\b(mark|pytest)\.(skip|xfail)",
            r"^@(unittest\.)?(skip(If|Unless)?|expectedFailure)\b",
            r"\.skipTest\(|raise (unittest\.)?SkipTest|^__test__ = False",
        ),
        assertion=_any(r"(^|\.)assert", r"\b(raises|warns|fail)\("),
        vacuous=_any(
            r"^assert (True|1|not False)\s*(,|#|$)",
            r"^assert .* or (True|1)\s*(,|#|$)",
            r"^assert (?P<left>[\w.]{1,80}) == (?P=left)\s*(,|#|$)",
            rf"\.assert(True\(True|False\(False|Equal\({_SAME_TWICE})",
            r"^except AssertionError:|suppress\(AssertionError|^if (False|0):",
        ),
        leaves=_any(r"^return( None)?\s*(#|$)"),
        comment="#",
        lead=("@",),
    ),
    "Jest, Vitest": Family(
        files=_any(r"[.-](test|spec)\.[cm]?[jt]sx?$", r"(^|/)(__tests__|tests?)/.*\.[cm]?[jt]sx?$"),
        test=_any(
            r"""^[ \t]*[xf]?(?:it|test)(?:\.\w+(?:\([^\n]{0,200}?\))?){0,3}"""
            r"""\(\s*(?P<q>['"`])(?P<name>[^\n]{1,300}?)(?P=q)"""
        ),
        skip=_any(
            r"\b(it|test|describe|suite)(\.\w+)?\.(skip|skipIf|only|todo|failing|fails)\b",
            r"^(x(it|test|describe)|f(it|describe))\(",
        ),
        assertion=_any(r"\bexpect(\.\w+)?\(", r"^assert\b"),
        vacuous=_any(
            r"\bexpect\((?P<one>[\w.]{1,80})\)\.to(Be|Equal|StrictEqual)\((?P=one)\)",
            r"\bexpect\((true|1)\)\.toBe(Truthy|Defined)\(|^assert(\.ok)?\(true\b|^if \(false\)",
        ),
        leaves=_any(r"^return;?\s*(//|$)"),
        comment="//",
    ),
    "Go": Family(
        files=_any(r"_test\.go$"),
        test=_any(r"^func (?:\([^)\n]*\) )?(?P<name>(?:Test|Fuzz)\w*)"),
        skip=_any(r"\.Skip(f|Now)?\(", r"^//go:build ignore"),
        assertion=_any(r"\b\w{1,3}\.(Error|Fatal)f?\([^)]|\.Fail(Now)?\(", r"\b(assert|require)\.\w+\("),
        vacuous=_any(
            rf"\b(assert|require)\.(True\(t, true|Equal\(t, {_SAME_TWICE})", r"^if false\b|^if .* && false \{"
        ),
        leaves=_any(r"^return\s*(//|$)"),
        comment="//",
    ),
    "Rust": Family(
        files=_any(r"\.rs$"),
        test=_any(
            r"^[ \t]*#\[(?:\w+::)?(?:rs)?test\b[^\n]*\n(?:[ \t]*[#/][^\n]*\n){0,20}"
            r"[ \t]*(?:pub )?(?:async )?fn (?P<name>\w+)"
        ),
        skip=_any(r"^#\[(ignore|should_panic|cfg\(any\(\)\)|cfg_attr\(.*, ignore)"),
        assertion=_any(r"\bassert\w*!"),
        vacuous=_any(rf"\bassert(!\(true[,)]|_eq!\({_SAME_TWICE}|!\(.*\|\| true[,)])"),
        leaves=_any(r"^return( Ok\(\(\)\))?;"),
        comment="//",
        lead=("#[",),
    ),
}

# The files that hold a test command or its settings.
SETTINGS = _any(
    r"(^|/)(pytest\.ini|pyproject\.toml|setup\.cfg|tox\.ini|noxfile\.py|conftest\.py|\.coveragerc)$",
    r"(^|/)(package\.json|(jest|vitest|vite)\.config\.\w+|Cargo\.toml|nextest\.toml)$",
    r"(^|/)(Makefile|[jJ]ustfile|sssf\.config\.ya?ml|\.gitlab-ci\.yml|[^/]*tests?[^/]*\.sh)$|^\.github/workflows/",
)
_RUNNER = r"\b(pytest|unittest|jest|vitest|go test|cargo (test|nextest)|(npm|pnpm|yarn)( run)? test|make test)\b"
# A line that runs tests, as opposed to one that names a runner as a dependency.
RUNS_TESTS = _any(rf"""^("test[\w:]*": "|test: |(- )?run: )?[\w./ $()@=-]{{0,80}}{_RUNNER}(",?$|$| +[^ =<>~])""")
LOOSENINGS = {
    "a failure is ignored": _any(
        rf"{_RUNNER}.*(\|\| *(true|:|exit 0|echo)|; *(true|exit 0))", rf"^-[\w$()./ ]*{_RUNNER}(?<!- pytest)"
    ),
    "tests are left out": _any(
        r"""--deselect\b|--ignore-glob\b|\b(pytest|addopts)\b.*--ignore\b|^["']?--ignore[= ]\S*test""",
        r"""-[km] +\\?["']not """,
        r"\bcollect_ignore|[tT]estPathIgnorePatterns|--testNamePattern|--collect-only",
        r"\bvitest\b.*--exclude|\bexclude:.*\.(test|spec)\.",
        r"\bgo test\b.* -(skip|short)\b|\bcargo test\b.*(--skip|--no-run)|^(auto|doc)?tests? = false",
    ),
    "it passes with no tests": _any(r"passWithNoTests(?!\W+false)", r'^"test": "(true|exit 0|echo [^&]*)",?$'),
}
# The least coverage that passes.
THRESHOLD = _any(
    r"""(?P<name>fail[-_]under|\b(?:lines|branches|functions|statements))["']?\s*[=: ]\s*(?P<least>\d{1,3})\b"""
)
