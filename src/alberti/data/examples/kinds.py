"""Telling tagged text, questions and choices from tables of texts and labels."""

from alberti.data.columns.finder import Finder
from alberti.data.examples import words
from alberti.data.examples.choices import Choices
from alberti.data.examples.entities import Entities
from alberti.data.examples.plain import Plain
from alberti.data.examples.questions import Questions
from alberti.data.examples.schema import Schema
from alberti.data.options import LabelKind

_SCHEMAS: dict[LabelKind, type[Schema]] = {
    each.kind: each for each in (Choices, Questions, Entities)
}


def find_schema(finder: Finder, *, labelled: bool) -> Schema:
    if (schema := _structured(finder, labelled)) is None:
        return Plain(finder, labelled)
    if isinstance(schema, Entities) and len(finder.options.text_columns) > 1:
        raise finder.question("Tagging takes one --text-column. For questions, give --task qa.")
    if labelled and finder.options.label_names and not schema.in_words:
        raise finder.question(f"--label-names does not apply to {schema.holds}. Leave it out.")
    return schema


def _structured(finder: Finder, labelled: bool) -> Schema | None:
    table, options, expected = finder.table, finder.options, finder.expected
    place = f"{table.name}, row {finder.sample[0].number}"
    if expected.kind in _SCHEMAS:
        if len(options.label_column) > 1:
            raise finder.question(f"The task {expected.kind} takes --label-column only once.")
        schema = _SCHEMAS[expected.kind](finder)
        if isinstance(schema, Entities) and not labelled and schema.prefers_raw_text:
            return None  # Offsets are then those of the text as it was written.
        if schema.texts and (schema.label or not labelled):
            return schema
        wanted = f"{schema.holds} with labels" if schema.texts else schema.holds
        problem = f"{place} does not hold {wanted}, which the task {schema.kind} needs"
        raise finder.question(f"{problem}. Give {schema.needs}. {finder.listing}")
    if len(options.label_column) > 1 or not (labelled or table.layout == words.LAYOUT):
        return None
    schemas = (each(finder) for each in _SCHEMAS.values())
    found = next((s for s in schemas if s.texts and s.label and s.is_evident()), None)
    if found is None or not labelled or expected.kind == LabelKind.TEXT:
        return found
    if expected.kind is None and found.class_column and not options.label_column:
        raise finder.question(
            f"{table.name} holds {found.holds}, and also the column {found.class_column}. "
            f"Which is to be learned? Give --task {found.kind}, or "
            f"--label-column {found.class_column}."
        )
    if expected.kind is None:
        return found
    fitted_on = expected.columns and expected.columns.label in table.header
    if options.label_column or found.class_column or fitted_on:
        return None
    raise finder.question(
        f"{place} holds {found.holds}, which is data for the task {found.kind}, not for "
        f"{expected.kind}. Give another file, or name a column of labels with --label-column."
    )
