import json

import pytest

from sssf.core.workflow.envelopes import LONGEST, MOST_OBJECTS, find_in

pytestmark = pytest.mark.quick


def test_the_last_outermost_object_with_a_status_is_the_envelope():
    answer = {"status": "fail", "findings": [{"status": "success"}]}
    chatter = '{"status": "success"} {"a": broken} ' * MOST_OBJECTS + "x" * LONGEST
    assert find_in(f'{chatter}\n```json\n{json.dumps(answer)}\n```\n{{"a": 1}}') == answer
    assert "no valid JSON" in find_in('{"summary": "none"}')


@pytest.mark.parametrize(
    "fields",
    [{"summary": "x" * LONGEST, "last": {"status": "success"}}, {"findings": [{"status": "success"}] * MOST_OBJECTS}],
)
def test_one_past_the_limit_is_called_that_and_no_part_passes_for_it(fields):
    assert "over the limit of 1 MiB and 5,000 objects" in find_in(json.dumps({"status": "fail", **fields}))
