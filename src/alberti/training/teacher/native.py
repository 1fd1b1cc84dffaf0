"""A teacher that Alberti runs itself, whose weights and hidden states can serve too."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from alberti import checkpoint
from alberti.analysis.timing import texts_per_second
from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.tasks import Task
from alberti.training.data import EncodedRows
from alberti.training.running import EngineRunner, Runner, start_runner
from alberti.training.teacher.interface import Teacher, TeacherOutput, pooled_outputs
from alberti.training.teacher.transfer_set import matched_passes


@dataclass(frozen=True, kw_only=True)
class NativeTeacher(Teacher):
    model: Checkpoint = field()  # This removes the default.
    _runners: dict[torch.device, Runner] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Checkpoint, task: Task) -> Self:
        head, record = task.head(model.config), checkpoint.read_split(model.folder)
        return cls(
            name=model.lineage[-1] if model.lineage else "",
            task=task,
            head=head,
            tokenizer=model.tokenizer,
            record=record,
            model=replace(model, head=head, task=task.settings(), split=record),
        )

    def digest(self) -> str:
        return self.model.digest()

    def outputs(self, rows: EncodedRows) -> list[np.ndarray]:
        return EngineRunner(self.model).outputs(rows.items)

    def soft_targets(self, rows: EncodedRows, device: torch.device) -> list[TeacherOutput]:
        if device not in self._runners:
            self._runners[device] = start_runner(self.model, device)
        found, traces = [], self._runners[device].trace(rows.items)
        for item, (states, outputs) in zip(rows.items, traces, strict=True):
            matched = states[:, matched_passes(states.shape[1])].mean(0).astype(np.float16)
            found.append(TeacherOutput(pooled_outputs(self.task, item, outputs), matched))
        return found

    def texts_per_second(self, examples: Sequence[Example]) -> float:
        return texts_per_second([self.model], examples, torch.get_num_threads())[0]
