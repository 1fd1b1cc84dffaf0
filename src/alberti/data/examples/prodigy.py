"""Prodigy's exports, in which `answer` says whether the rest of the row is true."""

from dataclasses import replace
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.finder import Finder
from alberti.data.table import NO_LABEL, Record, Table, warn
from alberti.data.values import at_path, cell_text, label_key, listed

_JOINED = "the text of an earlier row, which took their answers"


def from_answers(finder: Finder) -> Table | None:
    table, given = finder.table, finder.options.label_column
    records = [*finder.records()] if finder.request.labelled else []
    answers = [*filter(None, map(_answer, records))]
    if sum(answer in ("accept", "reject", "ignore") for answer in answers) * 2 <= len(answers):
        return None
    held: list[str] = [name for name in ("accept", "spans", "label") if name in table.header]
    if len(held) > 1 and "spans" in held and not any(at_path(r, "spans.label") for r in records):
        held.remove("spans")  # They only highlight what a pattern matched.
        table = table.without(["spans"])
    held = held or [name for name in table.header if names.key(name) in names.LABEL]
    labels = {cell_text(record.get("label")) for record in records} - {""}
    one_question = held == ["label"] and len(labels) == 1
    asked = "answer" in map(names.key, map(str, given))
    # A label that the user or the model names is learnt from the accepted rows.
    if asked or ((one_question or not held) and not (given or labels & {*finder.expected.labels})):
        if one_question and not asked:
            outcome = "so accept and reject are the classes"
            warn(table.name, f"every row asks about {min(labels)!r}, {outcome}.")
        finder.leave_out(lambda r: _reason_to_skip(r) if _answer(r) == "ignore" else None)
        return replace(table.without([] if asked else held), label_columns=("answer",))

    finder.leave_out(_reason_to_skip)
    table = _merged(finder, table, held[0]) if held[:1] in (["spans"], ["label"]) else table
    offered = {pair for record in records for pair in _options(record).items()}
    if "accept" in held and len(offered) > len(dict(offered)):  # Each row has options of its own.
        return table.with_columns(["answer"], _chosen).without(["accept"])
    unused = {"answer", "options"} - set(finder.request.column_names)
    table = table.with_columns({"accept"} & set(held), _chosen).without(unused)
    return replace(table, label_columns=tuple(held), reviewed=True)


def _merged(finder: Finder, table: Table, column: str) -> Table:
    """`teach` asks about one span or label a row. A text's first row takes all the right ones."""
    accepted: dict[str, list[Any]] = {}
    for row, record in zip(finder.sample, finder.records(), strict=True):
        view = record.get("_view_id", "ner" if "_input_hash" in record else None)
        if _answer(record) == "accept" and view in ("ner", "classification"):
            if (text := cell_text(record.get("text"))) in accepted:
                table.skipped[_JOINED].append(row.number)
            accepted.setdefault(text, []).extend(listed(record.get(column)))

    def merged(record: Record) -> Record:
        found = accepted.get(cell_text(record.get("text")), listed(record.get(column)))
        labels = {"choices": sorted({*map(cell_text, found)})}
        return {column: found if column == "spans" else labels}

    is_teach = (r.get("_view_id") == "ner" or at_path(r, "spans.score") for r in finder.records())
    if _JOINED in table.skipped or any(is_teach):
        warn(table.name, f"only what was asked about is marked, so the {column} may be incomplete.")
    return table.with_columns([column], merged) if _JOINED in table.skipped else table


def _answer(record: Record) -> str:
    return label_key(cell_text(record["answer"]))


def _reason_to_skip(record: Record) -> str | None:
    answer = _answer(record)
    return None if answer == "accept" else f"the answer {answer!r}" if answer else NO_LABEL


def _options(record: Record) -> dict[str, str]:
    """The text of each option, by its id."""
    options = listed(record.get("options"))
    return {cell_text(at_path(o, "id")): cell_text(at_path(o, "text")) for o in options}


def _chosen(record: Record) -> Record:
    """The accepted options: as an answer, and as labels, where a mere number gives way to text."""
    ids, texts = [*map(cell_text, listed(record.get("accept")))], _options(record)
    labels = {"choices": [(key.isdecimal() and texts.get(key)) or key for key in ids]}
    answer = " and ".join(texts.get(key, key) for key in ids)
    return {"answer": answer, "accept": labels if cell_text(record.get("accept")) else None}
