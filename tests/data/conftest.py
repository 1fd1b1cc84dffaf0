import pytest

from alberti.data import Expected, ReadOptions, open_inputs, read_labelled


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    """The (text, label) or (text, pair, label) rows of a file with this content."""

    def read(content, name="data.csv", **options):
        examples = read_labelled(save(content, name), ReadOptions(**options)).examples
        return [
            (e.text, e.label) if e.pair is None else (e.text, e.pair, e.label) for e in examples
        ]

    return read


@pytest.fixture
def texts(save):
    """The texts that a model would be asked about, for a file with this content."""

    def texts(content, name="data.csv", expected=None, **options):
        path = save(content, name)
        with open_inputs(path, ReadOptions(**options), expected or Expected()) as inputs:
            return [example.text for example, _ in inputs]

    return texts
