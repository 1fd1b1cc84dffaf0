"""Which student each round of a search trains: bolder after a good one, safer after a bad one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from alberti.compression.choice import within
from alberti.compression.judge import TEACHER, Candidate
from alberti.config import Config
from alberti.distillation.pruning import GENTLEST

KEEPS = (1.0, 0.96, 0.92, 0.88, 0.84, 0.78, 0.7, 0.6, 0.5)
LEAST_TRAINED_KEEP = 0.7  # past this, a narrower FFN saves more
FIRST_DEPTH = 3 / 4  # of the teacher's, where no text can leave early
SPARE_PASSES = 2  # past the deepest that the teacher needs


class Shape(NamedTuple):
    start: str  # the model that a round starts from
    layers: int
    keep: float
    ffn_size: int


@dataclass(frozen=True)
class Planner:
    start: Config  # of the model that the first student is cut from
    allowed: float
    keeps: Sequence[float]  # falling; just 1 where every token is needed

    def first(self, candidates: Sequence[Candidate], *, whole: bool) -> Shape:
        """With `whole`, hard texts can still go deep: it cuts only passes that prove idle.

        It drops only the tokens that the teacher does without. One tuned at its last pass alone
        gathers its evidence late, and training does not soon make up for words that are gone.
        """
        layers = math.ceil(len(self.start.passes) * (1 if whole else FIRST_DEPTH))
        good = within(candidates, self.allowed)
        if not good:
            return Shape(TEACHER, layers, 1.0, self.start.ffn_size)
        layers = min(layers, good[0].depth + SPARE_PASSES)
        return Shape(TEACHER, layers, good[0].keep_tokens, self.start.ffn_size)

    def after(self, shape: Shape, name: str, candidates: Sequence[Candidate]) -> Shape:
        """`shape` gave the model `name`."""
        own, deepest = [c for c in candidates if c.model == name], len(self.start.passes)
        if good := within(own, self.allowed):
            return self._bolder(shape._replace(start=name), good[0])
        keep = min((k for k in self.keeps if k > shape.keep), default=1.0)
        if min(c.drop for c in own) > 2 * self.allowed + 0.01 and shape.layers < deepest:
            return Shape(TEACHER, (shape.layers + deepest + 1) // 2, keep, shape.ffn_size)
        return shape._replace(start=name, keep=keep)

    def _bolder(self, shape: Shape, best: Candidate) -> Shape:
        if fewer := [k for k in self.keeps if LEAST_TRAINED_KEEP <= k < best.keep_tokens]:
            return shape._replace(layers=min(shape.layers, best.depth + 1), keep=fewer[0])
        if len(self.keeps) == 1 and best.depth < shape.layers:
            return shape._replace(layers=max(1, best.depth - 1))
        return Shape(shape.start, best.depth, best.keep_tokens, round(GENTLEST * shape.ffn_size))
