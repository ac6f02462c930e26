"""Real tools give the same results under the witness as without it."""

import os
import shutil
import sys

import pytest

from support import Repo

WHEEL = f"""
    mkdir -p w/thing w/thing-1.dist-info; echo 'x = 1' > w/thing/__init__.py; cd w/thing-1.dist-info
    printf 'Metadata-Version: 2.1\\nName: thing\\nVersion: 1\\n' > METADATA; touch RECORD
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > WHEEL
    cd ..; {sys.executable} -m zipfile -c ../thing-1-py3-none-any.whl thing*; cd ..
"""
# By the program that it needs: a script that prints its result.
JOBS = {
    "make": "printf 'all: $(addsuffix .o,a b c d e f)\\n\\tcat $^ > $@\\n%%.o:\\n\\techo $@ > t$@; mv t$@ $@\\n' > Makefile;"
    "make -s -j6; cat all",
    "git": "for n in $(seq 9); do echo $n > f; git add f; git commit -qm $n; done; git gc -q --prune=now; git fsck;"
    "git count-objects; git log --format='%s %T'",
    "npm": """mkdir p; echo '{"name": "p", "version": "1.0.0", "bin": "i.js"}' > p/package.json; echo 1 > p/i.js;"""
    "npm pack -s ./p; echo {} > package.json; npm i -s --offline ./p-1.0.0.tgz; npm ci -s --offline; find node_modules | sort",
    "uv": f"{WHEEL} uv -q venv --offline -p {sys.executable}; uv -q pip install --offline ./thing*.whl;"
    "uv -q pip list; uv -q pip uninstall thing; ls .venv/lib/*/site-packages",
    "python3": f"{WHEEL} {sys.executable} -m pip -q install --no-index -t site ./thing*.whl 2> /dev/null; ls site/*/;"
    'printf \'def test_%s(tmp_path): (tmp_path / "f").write_text("x")\\n\' a b c d > test_it.py;'
    f"{sys.executable} -m pytest -q -n 2 test_it.py | grep -o '4 passed'",
}


@pytest.mark.parametrize("program", JOBS)
def test_it_gives_the_same_result(tmp_path, program):
    if not shutil.which(program) and not os.environ.get("SSSF_TEST_TOOLS"):
        pytest.skip(f"{program} is not installed")
    bare, watched = (Repo.create(tmp_path / name / "repo") for name in ("bare", "watched"))
    result = watched.exec(f"set -e; exec > $OUT/said; {JOBS[program]}", "author", "--witness")
    assert (result.status, watched.read("../../said")) == (0, bare.sh(JOBS[program]))
