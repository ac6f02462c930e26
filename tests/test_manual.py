"""The manual against what the code gives now."""

import re

import click
from pictures import PROJECT

from sssf.core.base.errors import Denial
from sssf.core.config import model, steps
from sssf.core.config.keys import known_keys
from sssf.core.config.loading import Config
from sssf.tui.cli.commands import sssf

MANUAL = "\n".join(path.read_text() for path in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")))


def names_in(group, prefix):
    for name in group.list_commands(click.Context(group)):
        command = group.commands[name]
        yield f"{prefix} {name}"
        yield from (option.opts[0] for option in command.params if isinstance(option, click.Option))
        if isinstance(command, click.Group):
            yield from names_in(command, f"{prefix} {name}")


def test_every_command_flag_key_and_denial_is_documented():
    sections = (
        model.Settings,
        model.Defaults,
        model.Agent,
        steps.Step,
        model.GrantSettings,
        model.Retention,
        model.PermitFile,
    )
    names = {*names_in(sssf, "sssf"), *Denial, *(key for section in sections for key in known_keys(section))}
    assert sorted(name for name in names if name not in MANUAL) == []


def test_the_manual_s_configs_are_valid(repo):
    examples = re.findall(r"```yaml\n((?:defaults|agents|checks|workflows|grants):.*?)```", MANUAL, re.DOTALL)
    assert len(examples) >= 4
    for example in examples:
        repo.write("sssf.config.yaml", example)
        assert Config.load(repo.root).warnings == ()


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
