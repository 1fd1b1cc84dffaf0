"""`inspect --audit`: running the encoder for the audit of labels."""

import logging
from typing import Any

from alberti import checkpoint
from alberti.analysis.audit import FEWEST_TEXTS, audit
from alberti.data import Dataset, LabelKind
from alberti.data.copies import trained_on
from alberti.engine.embedding import sentence_encoder
from alberti.errors import DataError, UsageError
from alberti.tasks import Task

log = logging.getLogger("alberti")

LEAST_SKILL = 0.5  # the share of the majority label's mistakes that the audit's model should avoid
SHOWN = 5


def audit_labels(
    task: Task, dataset: Dataset, base: str | None, threads: int | None
) -> tuple[dict[str, Any], list[str]]:
    """The fields that the audit adds to the report, and its warnings."""
    if task.label_kind != LabelKind.CLASS:
        raise UsageError(
            f"--audit is for one class a row, and {dataset.name} was read for the task "
            f"{task.name}. If its labels are classes, add --task classify."
        )
    encoder = sentence_encoder(dataset.examples, base, threads)
    log.info(f"Auditing {len(dataset.examples):,} rows with the embeddings of {encoder.name}.")
    if (found := audit(dataset.examples, encoder.logits)) is None:
        raise DataError(
            f"--audit needs two labels with {FEWEST_TEXTS} different texts each, and "
            f"{dataset.name} has fewer. Add rows."
        )
    warnings = []
    if found.too_rare:
        names = ", ".join(map(repr, found.too_rare[:SHOWN]))
        if len(found.too_rare) > SHOWN:
            names += ", ..."
        warnings.append(f"Labels with under {FEWEST_TEXTS} texts were not audited: {names}.")
    if found.agreement - found.majority < LEAST_SKILL * (1 - found.majority):
        warnings.append(
            f"The embeddings predict only {found.agreement:.0%} of the labels, and the commonest "
            f"label is {found.majority:.0%}. So many suspects will be hard rows, not wrong ones."
        )
    if seen := sum(trained_on(checkpoint.read_split(encoder.folder), dataset.examples)):
        warnings.append(
            f"{encoder.name} was trained on {seen:,} of these rows, so it may have learned their "
            "wrong labels. Audit without --base."
        )
    facts = {"audit_encoder": encoder.name, "audit_agreement": found.agreement}
    return facts | {"suspects": found.suspects}, warnings
