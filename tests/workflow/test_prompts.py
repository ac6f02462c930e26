import pytest

from sssf.core.base.errors import UsageError
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, PromptFiles
from sssf.core.workflow.prompts import Templates

pytestmark = pytest.mark.quick


@pytest.fixture
def templates(tmp_path):
    def read(user, system=""):
        (tmp_path / "user.md").write_text(user)
        (tmp_path / "system.md").write_text(system)
        files = PromptFiles(user="user.md", system="system.md")
        return Templates.of(Config(tmp_path), Agent(name="a", prompt_engineering=files))

    return read


@pytest.mark.parametrize("variable", ["{{prompt}}", "{{ prompt }}", "{{PROMPT}}", "{{\tprompt}}"])
def test_a_variable_is_filled_in_once_however_it_is_spaced(templates, variable):
    read = templates(f"Do: {variable} {{{{ request }}}}", system='Quote f"{prompt}" and {{ user.name }} as they are.')
    assert read.render("{{prompt}}!", None, "")[1] == "Do: {{prompt}}! {{ request }}" and not read.omits_the_request


@pytest.mark.parametrize("slip", ["{{promt}}", "{prompt}", "{{ request }}", "{{previous-envelope}}"])
def test_a_slip_of_a_variable_is_refused(templates, slip):
    with pytest.raises(UsageError, match=r"user.md: .* would not be filled in. Write \{\{pr"):
        templates(f"Do: {slip}")


def test_a_prompt_without_the_request_is_noticed(templates):
    assert templates("Tidy up.").omits_the_request and not templates("Tidy up.", "{{prompt}}").omits_the_request
