"""`alberti.inspect` and `alberti.inspect_rows`. Neither needs torch."""

from collections.abc import Iterator
from typing import Any

from alberti.api.fit import names_base
from alberti.data import Source
from alberti.files import File
from alberti.inspection.reading import rows_as_read
from alberti.inspection.report import inspect_data
from alberti.training.bases import is_auto
from alberti.training.settings_file import resolve_fit


def inspect(
    data: Source,
    *,
    valid: Source | None = None,
    audit: bool = False,
    settings: File | None = None,
    **options: Any,
) -> dict[str, Any]:
    """How `fit` would read this data, what is wrong with it, and how long it would train.

    It takes the options of `fit`. The time is a rough figure for this machine's CPU.
    `audit` adds `suspects`: the rows whose label is most likely wrong, the likeliest first.
    """
    chosen, reading = resolve_fit(settings, options)
    encoder = chosen.base if names_base(options, chosen) and not is_auto(chosen.base) else None
    return inspect_data(data, valid, chosen, reading, audit=audit, audit_encoder=encoder)


def inspect_rows(
    data: Source, *, settings: File | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """Each example as it was read: `text`, `label`, and whatever else it has."""
    yield from rows_as_read(data, *resolve_fit(settings, options))
