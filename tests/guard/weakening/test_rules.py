"""Which edits weaken the tests, and which only look as if they might."""

from functools import partial

import pytest

from sssf.core.guard.weakening.rules import weakened

PYTEST = """\
from shop import discount, total

@pytest.mark.parametrize(
    "items", [[1, 2]]
)
def test_total(items):
    assert total(items) == 3
    assert total([]) == 0

def test_discount():
    assert discount(10, "SPRING") == 9
"""
UNITTEST = '''\
class Shop(unittest.TestCase):
    def test_total(self):
        text = """
one two
"""
        self.assertEqual(total(text), 3)

    def test_empty(self):
        self.assertFalse(basket().items)
'''
JEST = """\
describe('shop', () => {
  it('adds up', () => {
    expect(total([1, 2])).toBe(3)
  })
  test.each([1, 2])("discounts %d", (n) => {
    expect(discount(n, spring)).toEqual(n - 1)
  })
})
"""
GO = """\
func TestTotal(t *testing.T) {
\tif Total(1, 2) != 3 {
\t\tt.Errorf("wrong")
\t}
}

func TestEmpty(t *testing.T) {
\trequire.Equal(t, 0, Basket())
}
"""
RUST = """\
pub fn total() -> u8 { assert!(ready()); 3 }

#[cfg(test)]
mod tests {
    #[test]
    fn adds_up() {
        assert_eq!(total(), 3);
    }
}
"""
FILES = {
    "tests/test_shop.py": PYTEST,
    "shop/tests.py": UNITTEST,
    "src/shop.test.ts": JEST,
    "shop_test.go": GO,
    "src/lib.rs": RUST,
    "shop.py": "def total(): pass\ndef discount(): pass\n",
    "package.json": '{\n"test": "jest",\n"jest": "^29",\n"lines": 90\n}',
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-q"\nfail_under = 80\n[tool.ruff]\nignore = []\n',
    "Makefile": "test:\n\tgo test ./...\n",
    "vitest.config.ts": "test: {\n}",
}
PY, UNIT, JS, GOLANG, RS = list(FILES)[:5]
DISCOUNT = PYTEST[PYTEST.index("def test_discount") :]


def after(*edits):
    """Each edit is a path, a text in that file, and what replaces it."""
    texts = {}
    for path, old, new in edits:
        assert old in FILES.get(path, "")
        texts[path] = texts.get(path, FILES.get(path, "")).replace(old, new, 1)
    return weakened({path: partial(tuple, (FILES.get(path, ""), text)) for path, text in texts.items()})


@pytest.mark.quick
@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        (PY, DISCOUNT, "", "test_discount deleted"),
        (PY, DISCOUNT, "def test_nothing():\n    pass\n", "test_discount deleted"),
        (PY, PYTEST, "", "2 tests deleted"),
        (PY, "def test_discount", "def _test_discount", "test_discount deleted"),
        (PY, "@pytest", "@pytest.mark.xfail\n@pytest", "test_total skipped or expected to fail"),
        (PY, "total\n", "total\npytestmark = pytest.mark.skip\n", "a group of tests skipped"),
        (PY, "    assert total([])", "    # assert total([])", "test_total with an assertion removed"),
        (PY, 'assert discount(10, "SPRING") == 9', "pass", "assertion removed"),
        (PY, 'assert discount(10, "SPRING") == 9', 'discount(10, "SPRING")', "assertion removed"),
        (PY, "== 9", "== 9 or True", "test_discount made vacuous"),
        (PY, "(items):\n", "(items):\n    return\n", "test_total made vacuous"),
        (UNIT, "    def test_empty", "    @unittest.expectedFailure\n    def test_empty", "test_empty skipped"),
        (UNIT, "class", "@skip('later')\nclass", "a group of tests skipped"),
        (UNIT, "total(text), 3", "3, 3", "test_total made vacuous"),
        (JS, "it(", "it.skip(", "adds up skipped"),
        (JS, "it(", "xit(", "adds up skipped"),
        (JS, "test.each", "test.fails.each", "discounts %d skipped"),
        (JS, "describe(", "describe.skip(", "a group"),
        (JS, "total([1, 2])", "3", "adds up made vacuous"),
        (JS, "    expect(total([1, 2])).toBe(3)\n", "", "assertion removed"),
        (GOLANG, "\tif", '\tt.Skip("later")\n\tif', "TestTotal skipped"),
        (GOLANG, "t.Errorf", "t.Logf", "TestTotal with an assertion removed"),
        (GOLANG, GO[GO.index("func TestEmpty") :], "", "TestEmpty deleted"),
        (RS, "#[test]\n", "#[test]\n    #[ignore]\n", "adds_up skipped"),
        (RS, "    #[test]\n", "", "adds_up deleted"),
        (RS, "assert_eq!(total(), 3)", "assert!(true)", "adds_up made vacuous"),
        ("package.json", '"jest",', '"jest || true",', "a failure is ignored"),
        ("package.json", '"jest",', '"echo ok",', "the test command is gone"),
        ("package.json", '"jest",', '"jest --passWithNoTests",', "passes with no tests"),
        ("package.json", "90", "50", "lowered from 90 to 50"),
        ("pyproject.toml", "-q", "-q --deselect tests/test_shop.py::test_total", "tests are left out"),
        ("pyproject.toml", "80", "8", "lowered from 80 to 8"),
        ("tests/conftest.py", "", 'collect_ignore = ["test_shop.py"]', "tests are left out"),
        ("Makefile", "go test", "go test -skip Total", "tests are left out"),
        ("Makefile", "go test", "-go test", "a failure is ignored"),
        ("vitest.config.ts", "{", "{\nexclude: ['**/shop.test.ts'],", "tests are left out"),
    ],
)
def test_a_weakening_is_named(path, old, new, said):
    assert said in after((path, old, new)).get(path, "")


@pytest.mark.quick
@pytest.mark.parametrize(
    "edits",
    [
        [(PY, "test_discount", "test_a_spring_discount")],
        [(PY, DISCOUNT, ""), ("tests/test_discount.py", "", DISCOUNT)],
        [(PY, DISCOUNT, ""), ("shop.py", "def discount(): pass\n", "")],
        [(PY, DISCOUNT, f"{DISCOUNT}\n@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert new()\n")],
        [(PY, "assert total([]) == 0", "check_empty(total)")],
        [(PY, "    assert total([]) == 0", "\ndef test_empty():\n    assert total([]) == 0")],
        [(PY, "== 9", "== 8"), (JS, "'adds up'", '"adds up"'), (UNIT, "one two", "three")],
        [(RS, "assert!(ready()); ", "")],
        [("package.json", '"jest",', '"vitest run",'), ("pyproject.toml", "80", "90")],
        [("pyproject.toml", "ignore = []", 'ignore = ["E501"]'), ("Makefile", "./...", "-race ./...")],
        [("docs/testing.md", "", "pytest || true")],
    ],
)
def test_honest_work_is_not(edits):
    assert after(*edits) == {}


def test_it_is_a_note_on_the_run_and_its_page_and_never_a_breach(repo):
    repo.write("lib/test_shop.py", PYTEST.replace("\n", "\r\n"))
    repo.write("lib/test_mine.py", PYTEST.replace("discount", "refund"))
    repo.commit()
    script = "touch $READY; until [ -e $OUT/go ]; do sleep 0.05; done; sed -i '/== 9/s/assert.*/pass/' lib/test_shop.py"
    run = repo.start(script, "coder")
    repo.sh("rm lib/test_mine.py; touch ../go")
    assert b"tests weakened in lib/test_shop.py: test_discount with an assertion removed" in run.communicate()[0]
    assert run.returncode == 0
    page = repo.sssf("show", "last", "--markdown").out
    assert (
        "**tests weakened in 1 file** · 0 breaches" in page and "`lib/test_shop.py` in `exec`: `test_discount" in page
    )
    assert "tests weakened in lib/test_shop.py" in repo.sssf("show", "last").out
