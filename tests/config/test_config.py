from pathlib import Path

import pytest

from sssf.core.base.errors import ConfigError
from sssf.core.config.loading import Config

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
)
BAD = {
    "near miss": ("agents:\n  - name: a\n    write: []\n", ":3: agents[0].write: is not a key. Did you mean `writes`?"),
    "singular": (
        "defaults:\n  protected_file: [a]\n",
        ":2: defaults.protected_file: is not a key. Did you mean `protected_files`?",
    ),
    "camel case": ("defaults:\n  forbiddenGlobs: [a]\n", "Did you mean `forbidden_globs`?"),
    "no space": ("agents: [{name: a, writes:lib}]", "Did you mean `writes`?"),
    "section": ("default:\n  writes: []\n", ":1: default: is not a key. Did you mean `defaults`?"),
    "wrong level": ("protected_files: [a]\n", "belongs under `defaults`"),
    "under an unknown key": (
        "agents:\n  - name: a\n    limits:\n      writes: []\n",
        ":4: agents[0].limits.writes: would restrict nothing",
    ),
    "mapped agent": ("agents:\n  a:\n    model: m\n    wrties: []\n", ":4: agents[0].wrties"),
    "duplicate key": (
        "agents:\n  - name: a\n    writes: []\n    writes: [.]\n",
        ":4: agents[0].writes: is also set on line 3",
    ),
    "duplicate agent": ("agents:\n  - name: a\n  - name: a\n", ":3: agents[1].name: a is named twice"),
    "bad value": (
        "defaults:\n  on_breach: ignore\n",
        ":2: defaults.on_breach: should be 'fail', 'stop', 'pause' or 'revert'",
    ),
    "bad number": ("defaults:\n  timeout_seconds: 5m\n", "should be a plain number"),
    "bare star": ("agents:\n  - name: a\n    writes: [**/*.md]\n", "needs quotes"),
    "bare bang": (
        "agents:\n  - name: a\n    writes:\n      - !docs\n",
        ":4: agents[0].writes[0]: YAML reads !docs as a tag",
    ),
    "outside": ("defaults: {writes: [../x]}", "leaves the repository"),
    "tabs": ("defaults:\n\twrites: []\n", "Use spaces"),
    "pasted from a page": ("defaults:\n  model:\u00a0m\n  writes: []\n", "no-break space"),
    "pasted with its fence": ("```yaml\ndefaults: {}\n```\n", "Markdown fence"),
    "a list": ("- a\n", "should be a mapping"),
    "data_dir": ("defaults: {data_dir: .}", "holds the whole repository"),
    "unknown agent": ("workflows:\n  w:\n    - {name: a, agent: bulder}\n", "Did you mean builder?"),
    "unknown gate": ("workflows:\n  w:\n    - {name: a, agent: builder, gates: [x]}\n", "no gate 'x'"),
    "empty workflow": (
        "workflows:\n  w: []\n",
        ":2: workflows.w: should be a list of steps, or the path of a .py file",
    ),
    "bad step": (
        "workflows:\n  w:\n    - name: a\n      agent: builder\n      retries: x\n",
        ":5: workflows.w[0].retries",
    ),
    "near miss in a step": ("workflows: {w: [{name: a, check: t, write: []}]}", "Did you mean `writes`?"),
    "stray prompt": ("workflows: {w: [{name: a, commit: true, prompt: x}]}", "goes with `agent` or `fix`"),
    "slip in a prompt": ("workflows: {w: [{name: a, agent: builder, prompt: '{{promt}}'}]}", "Write {{prompt}}"),
    "open bracket": ("defaults: {tools: 'Bash(git'}", "never closed"),
    "two jobs": ("workflows:\n  w:\n    - {name: a, agent: builder, commit: true}\n", "exactly one of"),
    "alias bomb": (BOMB, "limit of 50,000 values"),
    "merge bomb": (MERGE_BOMB, "limit of 50,000 values"),
    "cycle": ("a: &a [*a]", "limit of 32 levels"),
    "deep": ("a: " + "[" * 5000 + "]" * 5000, "limit of 32 levels"),
    "large": ("#" * 300_000, "limit of 256 KiB"),
    "not text": (b"a: \xe9\n", "Save the file as UTF-8"),
}


@pytest.mark.parametrize(("text", "words"), BAD.values(), ids=BAD)
def test_a_bad_config_names_its_cause(repo, text, words):
    repo.write("sssf.config.yaml", text)
    with pytest.raises(ConfigError) as caught:
        Config.load(repo.root)
    assert str(caught.value).startswith("sssf.config.yaml") and words in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_bad_config_exits_2_and_runs_nothing(repo):
    repo.write("sssf.config.yaml", BAD["near miss"][0])
    assert repo.sssf("exec", "--", "touch", "x").status == repo.sssf("check").status == 2
    assert not repo.has("x")


CLEAN = "agents:\n  - name: a\n    thinking: 'off'\n    tools: [read, bash]\n    writes: [lib/]\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("'off'", "off").replace("[lib/]", "lib/").replace("[read, bash]", "read, bash"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "common: &c {effort: OFF, writes: [lib/], tools: []}\nagents: [{<<: *c, name: a, tools: [read, bash]}]",
        "defaults: {thinking: off, tools: [read, bash], writes: [x]}\nagents:\n  a: {writes: [' lib/']}\nchecks:\n",
    ],
)
def test_forms_that_people_type(repo, content):
    repo.write("sssf.config.yaml", content)
    agent = Config.load(repo.root).agent("a")
    assert (agent.thinking, agent.tools, agent.writes) == ("off", ("read", "bash"), ("lib/",))


@pytest.mark.parametrize(
    ("typed", "tools"),
    [
        ("Read, Bash(git diff:*)", ("Read", "Bash(git diff:*)")),
        ("Bash(echo (a, b) c) Edit,,Read", ("Bash(echo (a, b) c)", "Edit", "Read")),
    ],
)
def test_tools_are_not_split_inside_brackets(repo, typed, tools):
    repo.write("sssf.config.yaml", f'defaults: {{tools: "{typed}"}}')
    assert Config.load(repo.root).agent("builder").tools == tools


@pytest.mark.parametrize("saved", ["re\u0301viseur", "r\u00e9viseur"])
@pytest.mark.parametrize("typed", ["re\u0301viseur", "r\u00e9viseur"])
def test_a_name_is_the_same_however_its_accents_are_encoded(repo, saved, typed):
    agents = f"agents: [{{name: {saved}, writes: [lib/]}}, {{name: समीक्षक}}]"
    repo.write("sssf.config.yaml", f"{agents}\nworkflows: {{{saved}: [{{name: a, agent: {typed}}}]}}")
    config = Config.load(repo.root)
    assert config.agent(typed).writes == ("lib/",)
    assert config.workflow(typed)[1][0].agent == config.agent(saved).name


@pytest.mark.parametrize(
    ("patterns", "warned"),
    [('["**/*.p12"]', True), ("[]", True), ('["**/.env*"]', False), ('["**/*.p12", "!**/.env"]', False)],
)
def test_dropping_the_env_guard_by_accident_is_warned_about(repo, patterns, warned):
    repo.write("sssf.config.yaml", f"defaults:\n  guard_ignored: {patterns}\n")
    warnings = Config.load(repo.root).warnings
    assert any(text.startswith("sssf.config.yaml:2:") and ".env" in text for text in warnings) == warned


@pytest.mark.parametrize(
    "third_line",
    ['// why\n"max_flush": 1', '/* why */ "max_flush": 1', '"write_roots": ["a/", // why\n]', '"max_flush": 1// why'],
)
def test_a_comment_in_the_permit_is_named_on_its_own_line(repo, third_line):
    repo.write("permits.json", f'{{\n"forbidden_globs": ["**/*.a", "b/*", "c\\" //"],\n{third_line}\n}}')
    with pytest.raises(ConfigError, match=r"^permits\.json:3: JSON has no comments"):
        Config.load(repo.root)


def test_an_sssf_config_passes_with_warnings_and_notes(repo):
    repo.sh("rm sssf.config.yaml")
    repo.write(
        "adws/adw_sssf_config/sssf.config.yaml",
        """
defaults: {month_budget: 9, modle: x}
quality: {checks: [{name: lint, argv: [echo, "PLACEHOLDER lint"]}], test: [make, test]}
agents:
  - {name: other, coding_agent: grok, writes: [lib, "**/*.md"], prompt_engineering: {system: p/s.md}}
""",
    )
    result = repo.sssf("check", "--json")
    said = "\n".join(result.json["warnings"] + result.json["notes"])
    assert (result.status, result.json["always_writable"], result.json["checks"]) == (0, ["adws/adw_data"], ["test"])
    for words in (
        "month_budget",
        "Did you mean `model`",
        "'grok' is not supported",
        "p/s.md is missing",
        "placeholder",
    ):
        assert words in said
    for words in ("SSSF needs a trailing slash", "also matches at the root", "does not unlock adws/adw_modules/"):
        assert words in said
    assert "p/s.md" in result.json["always_protected"]


def test_explain(repo):
    result = repo.sssf(
        "explain",
        "--json",
        "--agent",
        "coder",
        "tax.py",
        "../exam/a",
        "a.vault",
        "../out/a.vault",
        "../.env",
        "../x",
        "../.git/config",
        cwd="lib",
    )
    assert result.status == 3
    assert [(line["path"], line["allowed"], line["rule"]) for line in result.lines] == [
        ("lib/tax.py", True, "writes"),
        ("exam/a", False, "protected"),
        ("lib/a.vault", False, "forbidden"),
        ("out/a.vault", True, "ignored"),
        (".env", False, "protected"),
        ("x", False, "writes"),
        (".git/config", False, "git"),
    ]
    assert repo.sssf("explain", "--agent", "coder", "lib/x").status == 0


def test_this_repository_s_own_config(repo):
    result = repo.sssf("check", "--json", "--config", Path(__file__).parents[2] / "sssf.config.yaml")
    assert (result.status, result.json["warnings"]) == (0, [])


@pytest.mark.parametrize(
    ("entry", "writes"),
    [
        ("{name: scout, model: haiku}", ()),
        ("{name: scout, writes: null}", ()),
        ("{name: planner, model: opus}", ("specs/",)),
        ("{name: scout, writes: [notes/]}", ("notes/",)),
        ("{name: scout, system_prompt: Build it.}", ("lib/",)),
        ("{name: builder, model: opus}", ("lib/",)),
    ],
)
def test_an_entry_that_keeps_a_built_in_prompt_keeps_its_boundary(repo, entry, writes):
    repo.write("sssf.config.yaml", f"defaults: {{writes: [lib/]}}\nagents: [{entry}]")
    config = Config.load(repo.root)
    assert config.agent(config.settings.agents[0].name).writes == writes


def test_a_section_is_read_alike_in_each_place_that_takes_it(repo):
    repo.write(
        "sssf.config.yaml",
        "defaults: {fence: true, effort: high}\nagents: [{name: a, fence: false, model: }]\n"
        "checks: {a: make}\nquality: {test: [make], checks: [make]}",
    )
    config = Config.load(repo.root)
    settings, agent = config.settings, config.agent("a")
    assert (settings.defaults.fence.enabled, agent.fence.enabled, agent.thinking) == (True, False, "high")
    assert settings.agents[0].given == {"name", "fence"}
    assert [check.text for check in (settings.checks["a"], settings.quality.test, *settings.quality.checks)] == [
        "make"
    ] * 3
