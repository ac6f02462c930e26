import pytest

from sssf.core.base.errors import ConfigError
from sssf.tui.preferences import Preferences, folder

pytestmark = pytest.mark.quick


def load(text, name="keys.yaml"):
    (folder() / name).parent.mkdir(exist_ok=True, parents=True)
    (folder() / name).write_text(text)
    return Preferences.load()


def test_keys_are_read_as_people_write_them():
    keys = load(
        "revert: [Ctrl-X, ^y, C-o, ctrl + k, shift+y, F5, alt+x, Del, PgUp, ';', é]\npage_up: ctrl+b", "keys.yml"
    )
    names = "ctrl+x ctrl+y ctrl+o ctrl+k Y f5 alt+x delete pageup semicolon é"
    assert keys.keys["revert"] == tuple(names.split())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("revrt: x", "keys.yaml:1: revrt: is not an action"),
        ("revert: a", "is the key of `approve`"),
        ("revert: Esc", "is the key of `back`"),
        ("revert: ctrl+i", "sends ctrl+i as tab"),
        *(
            (f"revert: '{key}'", "is no key")
            for key in ("gg", "x y", "x,y", "cmd+k", "ctrl", "f99", "shift+1", "crtl+x")
        ),
    ],
)
def test_a_key_that_could_never_fire_is_refused(text, words):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert words in str(caught.value)


def test_a_colour_that_yaml_takes_for_a_comment_is_refused():
    with pytest.raises(ConfigError, match="should be a colour in quotes"):
        load("accent: #fff", "themes/dark.yaml").palette("dark")
