"""A folder of sentence-transformers says how two of its vectors are compared."""

import json

import numpy as np
import pytest
from native.tasks import saved

import alberti
from alberti import checkpoint
from alberti.publishing import save_model
from alberti.training.teacher.loading import load_teacher

MEASURES = {
    "cosine": lambda a, b: a @ b / np.sqrt((a @ a) * (b @ b)),
    "dot": lambda a, b: (a * b).sum(),
    "euclidean": lambda a, b: -np.sqrt(((a - b) ** 2).sum()),
    "manhattan": lambda a, b: -abs(a - b).sum(),
}
GENERAL = "config_sentence_transformers.json"


def embedder(name, folder):
    model = checkpoint.read(saved("firsts", folder))
    model.task["similarity"] = name
    save_model(model, folder / name)
    return folder / name


@pytest.mark.parametrize("name", MEASURES)
def test_python_and_c_use_the_models_measure(name, tmp_path):
    model = alberti.load(embedder(name, tmp_path), engine="native", threads=1)
    assert model.answers_in_c
    pairs = [("a good film", "the plot is dull")]
    for answer in (*model.predict(pairs), *map(model.answer, model.rows(pairs))):
        wanted = MEASURES[name](np.array(answer.embedding), np.array(answer.pair_embedding))
        assert answer.similarity == pytest.approx(wanted)


def test_their_file_names_the_measure_and_a_student_learns_the_cosine(base, tmp_path, caplog):
    model = alberti.load(base, task="embed")
    save_model(model.stored(), folder := tmp_path / "model")
    (folder / GENERAL).write_text(json.dumps({"similarity_fn_name": "dot"}))
    assert alberti.load(folder).task.similarity == "dot"
    save_model(checkpoint.read(folder), tmp_path / "again")
    assert json.loads((tmp_path / "again" / GENERAL).read_text())["similarity_fn_name"] == "dot"
    assert load_teacher(str(folder), None).task.similarity == "cosine"
    assert "learns their cosine" in caplog.text
    (folder / GENERAL).write_text(json.dumps({"similarity_fn_name": "maxsim"}))
    with pytest.raises(alberti.AlbertiError, match="maxsim"):
        alberti.load(folder)
