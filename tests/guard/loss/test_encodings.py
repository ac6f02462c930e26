import random

import pytest

from sssf.core.guard.loss.encodings import in_one_encoding

pytestmark = pytest.mark.quick


def test_bytes_that_are_no_conversion_of_the_text_are_left_as_they_are():
    chance, text = random.Random(1), "在庫の表\nОбновить\n".encode()
    for _ in range(2000):
        noise = b"x" + chance.randbytes(chance.randrange(40))
        assert in_one_encoding(noise, text, noise) == [noise, text, noise]
        assert in_one_encoding(text, noise) == [text, noise]
