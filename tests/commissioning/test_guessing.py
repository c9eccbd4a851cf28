"""Keys that are guessed from a topic's messages."""

import json

import pytest

from plantwatch_agent.commissioning.guessing import guess_keys


@pytest.mark.parametrize(("fields", "label"), [(("p", "p"), "unit"), (("p", "temp"), None)])
def test_a_label_names_a_device_only_where_records_share_a_sensor(fields, label):
    messages = [
        json.dumps({"time": 1_793_697_300 + second, "unit": unit, field: second}).encode()
        for second in range(5)
        for unit, field in zip(("bar", "C"), fields, strict=True)
    ]
    assert guess_keys("plant/line", messages)[0].get("id_field") == label
