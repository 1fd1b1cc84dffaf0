"""How many tokens a file's rows have."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from alberti.data import Dataset
from alberti.tasks import Item, Task
from alberti.tasks.lengths import LengthReport
from alberti.text import Tokenizer

CHUNK = 2000
BINS = (0, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)


@dataclass(frozen=True)
class TokenCounts:
    lengths: np.ndarray  # of each row's text
    unknown: int  # tokens, in all rows
    over_long: int  # rows that are cut, or read in windows
    epoch: int  # the tokens that the model reads in one epoch, in all windows and options

    def histogram(self) -> dict[str, int]:
        names = [f"{low + (low > 0)}-{high}" for low, high in pairwise(BINS)] + [f"over {BINS[-1]}"]
        counts = np.bincount(np.searchsorted(BINS[1:], self.lengths)).tolist()
        first = next(index for index, count in enumerate(counts) if count)
        return dict(zip(names[first:], counts[first:], strict=False))


def count_tokens(task: Task, dataset: Dataset, tokenizer: Tokenizer) -> TokenCounts:
    lengths: list[int] = []
    unknown, report, epoch = 0, LengthReport(task.max_length), 0
    for start in range(0, len(dataset.examples), CHUNK):
        examples = dataset.examples[start : start + CHUNK]
        items: list[Item] = task.encode(examples, tokenizer)
        report.add(items)
        epoch += sum(item.size for item in items)
        for ids in tokenizer.encode([f"{e.text} {e.pair or ''}" for e in examples]):
            lengths.append(len(ids))
            unknown += ids.count(tokenizer.unknown)
    return TokenCounts(np.array(lengths), unknown, report.truncated + report.windowed, epoch)
