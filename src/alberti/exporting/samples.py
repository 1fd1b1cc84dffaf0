"""What an export is checked on, and how far it may differ from the engine."""

from itertools import islice

from alberti.data import Example, ReadOptions, Source
from alberti.engine import Predictor
from alberti.errors import DataError

CHECK_ROWS = 64
# These bound the mean difference, as a share of the outputs' size. In int8 a change in the last bit
# can move a value to the next level, so two right programs differ about as int8 does from fp32.
FP32_TOLERANCE, INT8_TOLERANCE = 1e-3, 0.1
SAMPLE = (
    "The parcel came two days late, but the people who answered my call were kind and quick. "
    "我觉得还不错。 Nobody in Paris could say why the film, which cost 40 million, was so dull!"
)


def first_examples(predictor: Predictor, data: Source, reading: ReadOptions) -> list[Example]:
    with predictor.task.open(data, reading) as inputs:
        examples = [example for example, _ in islice(inputs, CHECK_ROWS)]
    if not examples:
        raise DataError(f"{inputs.name} has no rows to check on. Give a file with some texts.")
    return examples
