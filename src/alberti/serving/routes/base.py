"""What the routes share: the check of a body, and the steps from it to a reply."""

import difflib
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from alberti.data import Example
from alberti.engine import Predictor
from alberti.serving.options import ServeOptions
from alberti.serving.refusals import Refusal
from alberti.tasks import AnswerOptions, Task

# A list fails fast, or pydantic would build an error for each of its wrong items.
Texts = Annotated[list[str], Field(fail_fast=True)]


class Result(NamedTuple):
    example: Example
    answer: dict[str, Any]  # as `/v1/predict` gives it; empty for a route without answer options
    outputs: np.ndarray  # `[reads, C]`


class ReplyContext(NamedTuple):
    task: Task
    model_name: str
    tokens: int  # that the request took


class Encoding(BaseModel):
    """How texts become tokens, in the terms of text-embeddings-inference."""

    # `check` refuses the first unknown field, where pydantic would build an error for each.
    model_config = ConfigDict(
        strict=True, extra="allow", json_schema_extra={"additionalProperties": False}
    )

    truncate: bool | None = Field(None, description="Cut long texts, or read them in windows.")
    truncation_direction: str | None = Field(None, description="Only the model's own side.")
    prompt_name: str | None = Field(None, description="Only null is supported.")

    def check(self, predictor: Predictor) -> None:
        """Refuse a setting that would not be honoured."""
        for unknown in self.model_extra or ():
            name, known = unknown[:60], type(self).model_fields
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(known)}."
            raise Refusal(422, f"The field `{name}` is unknown. {remedy}")
        side = predictor.tokenizer.truncation_side
        if self.truncation_direction not in (None, side, side.capitalize()):
            raise Refusal(
                422,
                f'`truncation_direction` can only be "{side}" for this model. Leave it out, or '
                "send only the part of the text to read.",
            )
        if self.prompt_name is not None:
            raise Refusal(
                422, "`prompt_name` is not supported. Put the prompt at the start of each text."
            )


class Route(Encoding):
    path: ClassVar[str]
    head_kind: ClassVar[str | None] = None  # that the model must have
    aliases: ClassVar[tuple[str, ...]] = ()  # other paths with the same meaning
    takes_empty_text: ClassVar[bool] = False

    @property
    def truncates(self) -> bool | None:
        return self.truncate

    @property
    def explains(self) -> bool:
        return False

    @classmethod
    def suits(cls, predictor: Predictor) -> bool:
        return cls.head_kind in (None, predictor.task.head_kind)

    def answer_options(self) -> AnswerOptions | None:
        """Routes that give only scores have answers too, for the metrics. A vector has none."""
        return None if self.head_kind == "pool" else AnswerOptions()

    def checked_inputs(self, options: ServeOptions) -> list[Any]:
        inputs = self.given()
        if len(inputs) > options.max_inputs:
            raise Refusal(
                413, f"{len(inputs):,} inputs are over the limit of {options.max_inputs:,}."
            )
        sizes = [*map(_characters, inputs)]
        if not inputs or (0 in sizes and not self.takes_empty_text):
            raise Refusal(400, "There is no input, or one is empty. Send some text.")
        if max(sizes) > options.max_characters:
            raise Refusal(
                413,
                f"Input {1 + sizes.index(max(sizes))} has {max(sizes):,} characters, over the "
                f"limit of {options.max_characters:,}.",
            )
        return inputs

    @abstractmethod
    def given(self) -> list[Any]:
        """The inputs, as `Predictor.predict` takes them."""

    @abstractmethod
    def convert(self, predictor: Predictor, row: Result) -> Any:
        """One input's part of the reply. This runs on the model's thread."""

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        return results


class Compatible(Route):
    """A route of another server's API, with the fields that its clients send along."""

    parameters: Encoding | None = None
    model: str | None = Field(None, description="Has no effect: a server has one model.")
    user: str | None = Field(None, description="Has no effect.")
    options: dict[Literal["wait_for_model", "use_cache"], bool] | None = Field(
        None, description="`wait_for_model` and `use_cache`, which have no effect."
    )

    @property
    def truncates(self) -> bool | None:
        if self.truncate is None and self.parameters:
            return self.parameters.truncate
        return self.truncate

    def check(self, predictor: Predictor) -> None:
        super().check(predictor)
        if self.parameters:
            self.parameters.check(predictor)


def _characters(value: Any) -> int:
    if isinstance(value, str | None):
        return len(value or "")
    if isinstance(value, dict) and isinstance(value.get("options"), list):
        # The model reads the question again with each option.
        repeated = len(value["options"]) * _characters(value.get("question"))
        return repeated + _characters([*value.values()])
    return sum(map(_characters, value.values() if isinstance(value, dict) else value))
