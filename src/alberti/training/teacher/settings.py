"""What `distill` takes beside the schedule: the student, and how it is taught."""

from dataclasses import dataclass

from alberti.options import AMOUNT, FACTOR, NATURAL, POSITIVE, SHARE, Checked, setting


@dataclass(frozen=True, kw_only=True)
class StudentOptions(Checked):
    student: str | None = setting(
        None,
        "Student",
        "A preset, or another pretrained model. By default the teacher itself, if Alberti runs it.",
    )
    layers: int | None = setting(
        None,
        "Student",
        "First passes to keep. Half, unless another option here shrinks it.",
        POSITIVE,
    )
    ffn_size: int | None = setting(None, "Student", "Prune to this many FFN neurons.", POSITIVE)
    heads: int | None = setting(None, "Student", "Prune to this many attention heads.", POSITIVE)
    keep_tokens: float = setting(
        1.0, "Student", "The share of tokens that each pass hands on.", FACTOR
    )
    exits: bool = setting(True, "Student", "Train an exit after every pass.")

    alpha: float = setting(
        0.7, "Teaching", "The teacher's share of the loss, against labels'.", SHARE
    )
    temperature: float = setting(2.0, "Teaching", "Softens both models' outputs.", POSITIVE)
    hidden_weight: float = setting(0.2, "Teaching", "The weight of matching hidden states.", AMOUNT)
    augment: int = setting(2, "Teaching", "Altered copies of each text to make.", NATURAL)
