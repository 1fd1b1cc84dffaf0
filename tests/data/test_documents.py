"""Where the rows are in one JSON object."""

import json

import pytest
import tiny

from alberti.data import open_inputs, read_labelled
from alberti.errors import DataError

ROWS = tiny.reviews(12)
COLUMNS = {"text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]}
BY_ID = {f"u{n}": {"text": text, "label": label} for n, (text, label) in enumerate(ROWS)}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document", [{"data": COLUMNS, "status": "ok"}, {"result": {"items": BY_ID}, "ok": True}]
)
def test_a_table_may_be_wrapped(document, indent, save):
    examples = read_labelled(save(json.dumps(document, indent=indent), "a.json")).examples
    assert [(example.text, example.label) for example in examples] == ROWS


def test_one_row_with_an_object_of_lists_is_no_wrapper(save):
    row = {"body": "a fine film", "meta": {"tags": ["a", "b"]}}
    with open_inputs(save(json.dumps(row, indent=1), "a.json")) as inputs:
        assert [example.text for example, _ in inputs] == ["a fine film"]


def test_a_bots_replies_are_not_taken_for_its_examples(save):
    intents = [{"intent": label, "examples": [{"text": text}]} for text, label in ROWS]
    document = {"intents": intents, "dialog_nodes": [{"output": {"text": "hello"}}]}
    with pytest.raises(DataError, match="'intents', 'dialog_nodes'"):
        read_labelled(save(json.dumps(document), "a.json"))
