"""The screens and the key table against what the code gives now. `make pictures` renews what is generated."""

import pytest
from pictures import PROJECT, SIZES, keys_page, scenes


@pytest.mark.parametrize("label", SIZES)
async def test_the_screens_look_as_they_did(label):
    for name, (text, _) in (await scenes(SIZES[label])).items():
        assert text == (PROJECT / f"tests/looks/{name}-{label}.txt").read_text()


def test_the_key_table_is_current():
    assert (PROJECT / "docs/keys.md").read_text() == keys_page()
