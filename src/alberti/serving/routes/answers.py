"""`/v1/predict`, which gives any task's answers."""

import difflib
from typing import Annotated, Any

from pydantic import Field

from alberti.engine import Predictor
from alberti.serving.refusals import Refusal
from alberti.serving.routes.base import ReplyContext, Result, Route, Texts
from alberti.tasks import AnswerOptions
from alberti.tasks.parts.answering import Explainable

MOST_OPTIONS, MOST_FIELDS = 256, 32
Cell = str | Annotated[Texts, Field(max_length=MOST_OPTIONS)] | None
Record = Annotated[dict[str, Cell], Field(fail_fast=True, max_length=MOST_FIELDS)]
MOST_EXPLAINED = 16  # inputs in a request: each is run again for each of its words


class Answers(Route):
    """Alberti's own route, for every task. It always takes and gives a batch."""

    path = "/v1/predict"
    takes_empty_text = True

    inputs: list[str | Texts | Record] = Field(
        fail_fast=True,
        description="Texts, pairs of texts, or objects with `question`, `context` and `options`.",
    )
    top_k: int | None = Field(None, ge=1, le=MOST_OPTIONS)
    min_score: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Replaces the model's own threshold; with 0 it always answers.",
    )
    explain: bool | None = Field(None, description="Add each word's weight in the answer.")

    @property
    def explains(self) -> bool:
        return bool(self.explain)

    def check(self, predictor: Predictor) -> None:
        super().check(predictor)
        task = predictor.task
        unsuited = [name for name in task.ignores if getattr(self, name, None) is not None]
        if self.explain and not isinstance(task, Explainable):
            unsuited.append("explain")
        if unsuited:
            raise Refusal(422, f"`{unsuited[0]}` does not suit a {task.name} model. Leave it out.")
        if self.explain and len(self.inputs) > MOST_EXPLAINED:
            raise Refusal(413, f"With `explain`, send at most {MOST_EXPLAINED} inputs at once.")

    def answer_options(self) -> AnswerOptions:
        return AnswerOptions(self.top_k, self.min_score)

    def given(self) -> list[Any]:
        return self.inputs

    def convert(self, predictor: Predictor, row: Result) -> Any:
        # An object is read like a row of a file, whose other columns are passed over. A choice is
        # the one answer that can do without a field, so there a misspelt one would go unseen.
        if predictor.task.head_kind == "choice" and row.example.pair is None:
            fields = {*self.inputs[row.example.row - 1]} - {"context"}
            if close := difflib.get_close_matches("context", fields, n=1, cutoff=0.8):
                raise Refusal(422, f"The field `{close[0]}` is unknown. Did you mean `context`?")
        return row.answer

    def reply(self, results: list[Any], context: ReplyContext) -> Any:
        return {"results": results}
