"""Which ignored things a tool certainly makes again, and which only have a name that suggests it.

The first kind is not held. The second is held after the user's data, and is never marked LOST.
"""

import fnmatch
import re
from collections.abc import Sequence
from functools import cache

from sssf.core.base.lazy_regex import regex
from sssf.core.base.policy.patterns import ANY_NAME, PatternSet

# These names mean the same wherever they are. So does a folder with a CACHEDIR.TAG or a pyvenv.cfg in it.
_TOOL_FOLDERS = """
    node_modules bower_components jspm_packages .pnpm-store .npm .yarn .next .nuxt .output .svelte-kit .angular
    .astro .docusaurus .expo .turbo .parcel-cache .vite .nx .rollup.cache storybook-static playwright-report
    .venv .eggs *.egg-info *.dist-info site-packages __pypackages__ .pdm-build .pytype .pyre .pixi .conda .direnv
    .cache .sass-cache .jekyll-cache .gradle .kotlin .dart_tool .build DerivedData .terraform .serverless
    CMakeFiles cmake-build-* .ccls-cache .clangd .zig-cache zig-cache zig-out .stack-work dist-newstyle elm-stuff
    .swc .nitro .vinxi .open-next .tanstack .elixir_ls .metals .bloop .bsp .cxx .externalNativeBuild .scannerwork
    autom4te.cache .phpunit.cache .import_linter_cache cython_debug pip-wheel-metadata blob-report
"""
_TOOL_FILES = """
    *.pid *.sock *.o *.class *.pyc *.pyo *.gcda *.gcno *.elc *.beam *.tsbuildinfo *.js.map *.css.map .pnp.*
    .stylelintcache coverage.xml coverage.json lcov.info junit.xml compile_commands.json CMakeCache.txt
    *.aux *.fls *.fdb_latexmk *.synctex.gz stamp-h? .phpunit.result.cache .php-cs-fixer.cache
    .rspec_status .dmypy.json .jekyll-metadata .flutter-plugins* nosetests.xml coverage.out cover.out cscope.*
"""
# These usually are a project's output. Inside a folder of data they could be anything.
_OUTPUT_FOLDERS = """
    build _build dist out target obj bin vendor deps venv coverage test-results _site generated __generated__ cache
    log logs lib lib64 es esm cjs umd types typings sdist wheels eggs develop-eggs site
    .*cache .tmp .temp .deps .libs .vercel .netlify .sst .quarto .swiftpm .benchmarks xcuserdata
    _book _freeze _gen _opam bazel-* staticfiles Pods
"""
_OUTPUT_FILES = """
    *.log *.log.? *.log.*.gz nohup.out *.tmp *.lock package-lock.json pnpm-lock.yaml
    *.a *.so *.so.? *.dylib *.dll *.exe *.d *.pyd *.whl *.egg *.min.js *.min.css *.d.ts _version.py MANIFEST
    tags TAGS GTAGS GRTAGS GPATH *.toc .*cache *.hi *.prof *.blg *.lo *.la *.trs test-report.xml
    test.db test.sqlite test.sqlite3 test_*.db test_*.sqlite3 *_test.db *_test.sqlite3
"""
# The same, where it takes the folder above to tell.
_OUTPUT_PLACES = """
    storage/framework bootstrap/cache tmp/cache public/assets public/packs cypress/screenshots cypress/videos
    .wrangler/tmp
"""
_IN_AN_OUTPUT_PLACE = regex(f"(?:^|/)(?:{'|'.join(map(re.escape, _OUTPUT_PLACES.split()))})/")
# A folder that git does not ignore is an installer's only with one of these names, and a mark in it.
MARKS_OF_INSTALLERS = {
    "node_modules": (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"),
    **dict.fromkeys((".venv", "venv", "env"), ("pyvenv.cfg",)),
}


def names_of_tool_folders() -> set[str]:
    return {name for name in _TOOL_FOLDERS.split() if "*" not in name} | {"__pycache__"}


class Rebuildable:
    """The tables above, and the user's own patterns. Those name more that is certain, or with `!` name data."""

    def __init__(self, own: Sequence[str], fold_case: bool) -> None:
        self._fold_case = fold_case
        self._added = PatternSet(own, fold_case)
        self._taken = PatternSet((text[1:] for text in own if text.startswith("!")), fold_case)

    def is_certain(self, path: str, is_folder: bool) -> bool:
        subject = f"{path}/{ANY_NAME}" if is_folder else path
        return self._added.matches(subject) or self._is_listed(
            subject, path, _TOOL_FOLDERS if is_folder else _TOOL_FILES
        )

    def is_likely(self, path: str, is_folder: bool) -> bool:
        subject = f"{path}/{ANY_NAME}" if is_folder else path
        if _IN_AN_OUTPUT_PLACE.search(subject):
            return not self._taken.matches(subject)
        return self._is_listed(subject, path, _OUTPUT_FOLDERS if is_folder else _OUTPUT_FILES)

    def _is_listed(self, subject: str, path: str, listed: str) -> bool:
        name = path.rpartition("/")[2]
        return bool(_names(listed, self._fold_case).match(name)) and not self._taken.matches(subject)


@cache
def _names(listed: str, fold_case: bool) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, listed.split())), re.IGNORECASE if fold_case else re.NOFLAG)
