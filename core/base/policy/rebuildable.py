"""What a tool can make again, among the things that git ignores. Everything else there is the user's data."""

import fnmatch
import re
from collections.abc import Sequence
from functools import cache

from sssf.core.base.policy.patterns import ANY_NAME, PatternSet

# These names mean the same wherever they are. So does a folder with a CACHEDIR.TAG or a pyvenv.cfg in it.
_TOOL_FOLDERS = """
    node_modules bower_components jspm_packages .pnpm-store .npm .yarn .next .nuxt .output .svelte-kit .angular
    .astro .docusaurus .expo .turbo .parcel-cache .vite .nx .rollup.cache storybook-static playwright-report
    .venv .eggs *.egg-info *.dist-info site-packages __pypackages__ .pdm-build .pytype .pyre .pixi .conda .direnv
    .cache .sass-cache .jekyll-cache .gradle .kotlin .dart_tool .build DerivedData Pods .terraform .serverless
    CMakeFiles cmake-build-* .ccls-cache .clangd .zig-cache zig-cache zig-out .stack-work dist-newstyle elm-stuff
"""
# These are a project's output at its top, but could be anything inside a folder of data.
_OUTPUT_FOLDERS = """
    build _build dist target obj bin vendor deps venv coverage test-results _site generated __generated__ cache logs
    lib lib64 es esm cjs umd types typings sdist wheels eggs develop-eggs site
"""
_FILES = """
    *.log *.log.? *.log.*.gz nohup.out *.pid *.sock *.tmp *.lock package-lock.json pnpm-lock.yaml
    *.o *.a *.so *.so.? *.dylib *.dll *.exe *.d *.class *.pyc *.pyo *.pyd *.whl *.egg *.gcda *.gcno *.elc *.beam
    *.tsbuildinfo *.js.map *.css.map *.min.js *.min.css *.d.ts .pnp.* .stylelintcache _version.py MANIFEST
    coverage.xml coverage.json lcov.info junit.xml compile_commands.json CMakeCache.txt tags TAGS
    *.aux *.toc *.fls *.fdb_latexmk *.synctex.gz
"""


class Rebuildable:
    """The table above, and the user's own patterns. Those add to it, or with `!` take from it."""

    def __init__(self, own: Sequence[str], fold_case: bool) -> None:
        self._fold_case = fold_case
        self._added = PatternSet(own, fold_case)
        self._taken = PatternSet((text[1:] for text in own if text.startswith("!")), fold_case)

    def has_folder(self, folder: str, in_data: bool) -> bool:
        listed = _TOOL_FOLDERS if in_data else _TOOL_FOLDERS + _OUTPUT_FOLDERS
        return self._has(f"{folder}/{ANY_NAME}", folder, listed)

    def has_file(self, path: str) -> bool:
        return self._has(path, path, _FILES)

    def _has(self, subject: str, path: str, listed: str) -> bool:
        if self._added.matches(subject):
            return True
        name = path.rpartition("/")[2]
        return bool(_names(listed, self._fold_case).match(name)) and not self._taken.matches(subject)


@cache
def _names(listed: str, fold_case: bool) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, listed.split())), re.IGNORECASE if fold_case else re.NOFLAG)
