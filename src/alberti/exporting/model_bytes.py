"""A loaded model as the one block of bytes that the C runtime reads: a `model.alberti`."""

from alberti.engine import Predictor
from alberti.engine.choice import check_supported
from alberti.engine.interface import Unsupported
from alberti.engine.native.model_sections import model_sections
from alberti.engine.native.sections import write_sections
from alberti.engine.native.task_sections import task_sections
from alberti.errors import UsageError


def model_bytes(predictor: Predictor) -> bytes:
    """All that the runtime needs to answer as this predictor does."""
    model = predictor.stored()
    assert model.head
    config = model.head.usable(model.config)
    try:
        sections = task_sections(predictor.task, predictor.tokenizer, complete=True)
        check_supported(config, model.weights)
    except Unsupported as error:
        raise UsageError(f"The C runtime cannot run {error}. Use --format onnx.") from None
    network = model_sections(config, model.head, model.weights, predictor.exit_rule)
    return write_sections(sections | network)
