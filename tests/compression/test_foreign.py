"""Teachers that only transformers can run, with transformers itself as the oracle."""

import json
import random
import sys
from dataclasses import replace
from functools import cache
from unittest import mock

import families
import numpy as np
import pytest
import sentence_transformers
import tiny
import torch
import toy
import transformers
from oracle import random_model
from sentence_transformers.sentence_transformer import modules

import alberti
from alberti import checkpoint
from alberti.compression.reference import Reference
from alberti.data import Example, ReadOptions
from alberti.pipeline import student as students
from alberti.training import bases
from alberti.training.drop import Drop
from alberti.training.reading import Sources
from alberti.training.settings import TaskSettings
from alberti.training.teacher.foreign import ForeignClassifier
from alberti.training.teacher.loading import load_teacher
from alberti.training.teacher.reading import read_teacher

SHAPE = {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 48,
}
SENTIMENTS = {0: "neg", 1: "pos"}
TAGS = dict(enumerate(["O", "B-person", "I-person", "B-place", "I-place"]))
TEXTS = [text for text, _ in tiny.reviews(12, seed=3)]
MODERN = {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3}


def save(folder, architecture, words=None, **settings):
    words = words or families.wordpiece()
    shape = {"vocab_size": len(words), "max_position_embeddings": 34, **SHAPE}
    model = random_model(architecture, **shape | {"pad_token_id": words.pad_token_id} | settings)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return model, words


def answers(folder, examples, task=None):
    teacher = load_teacher(str(folder), task)
    assert teacher.model is None
    rows = teacher.encode(examples)
    return teacher.task, rows.items, teacher.outputs(rows)


@pytest.fixture(scope="session")
def deberta(tmp_path_factory):
    """It has learned the reviews' sentiment."""
    folder, (texts, labels) = (
        tmp_path_factory.mktemp("deberta"),
        zip(*tiny.reviews(64), strict=True),
    )
    words, _ = families.wordpiece(), torch.manual_seed(0)
    config = transformers.DebertaV2Config(vocab_size=len(words), id2label=SENTIMENTS, **SHAPE)
    model = transformers.DebertaV2ForSequenceClassification(config).eval()
    batch = words(list(texts), padding=True, return_tensors="pt")
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(30):
        optimiser.zero_grad()
        model(**batch, labels=torch.tensor([int(y == "pos") for y in labels])).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """With a pooling and a dense layer that Alberti does not have."""

    @cache
    def make(architecture, pooling="lasttoken"):
        folder = tmp_path_factory.mktemp("embedder")
        save(folder / "encoder", architecture)
        steps = [modules.Transformer(str(folder / "encoder"), max_seq_length=32)]
        steps += [modules.Pooling(32, pooling), modules.Dense(32, 24), modules.Normalize()]
        model = sentence_transformers.SentenceTransformer(
            modules=steps, device="cpu", prompts={"own": "who "}, default_prompt_name="own"
        )
        model.save(str(folder / "model"), create_model_card=False)
        return folder / "model", model

    return make


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("DebertaV2", {"relative_attention": True, "pooler_hidden_size": 32, "type_vocab_size": 2}),
        ("ModernBert", MODERN),
        ("MPNet", {"num_labels": 1}),
        ("GPT2", {"pad_token_id": None, "bos_token_id": 2, "eos_token_id": 3}),
        ("Bert", {"hidden_act": "silu", "problem_type": "multi_label_classification"}),
    ],
)
def test_a_classifier_answers_as_in_transformers(tmp_path, architecture, settings):
    model, words = save(tmp_path, f"{architecture}ForSequenceClassification", **settings)
    examples = [*map(Example, [*TEXTS, "good film " * 40]), Example(TEXTS[0], TEXTS[1])]
    task, items, outputs = answers(tmp_path, examples)
    assert task.name == {"MPNet": "regress", "Bert": "multilabel"}.get(architecture, "classify")
    length = 32 if architecture == "MPNet" else 34  # It skips its first two positions.
    for row, item, own in zip(examples, items, outputs, strict=True):
        alone = words(row.text, row.pair, truncation=True, max_length=length, return_tensors="pt")
        assert len(own) == item.reads
        np.testing.assert_allclose(task.logits(own), model(**alone).logits[0].detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "padding"),
    [
        ("GPT2", {"padding_side": "left"}),
        ("FNet", {"model_input_names": ["input_ids", "token_type_ids"]}),
    ],
)
def test_padding_changes_no_answer(tmp_path, architecture, padding):
    words = families.wordpiece(**padding)
    model, _ = save(tmp_path, f"{architecture}ForSequenceClassification", words)
    _, _, outputs = answers(tmp_path, [*map(Example, TEXTS)])
    alone = [model(**words(text, return_tensors="pt")).logits.detach() for text in TEXTS]
    np.testing.assert_allclose(outputs, alone, atol=1e-4)


def test_a_tokenizer_in_python_can_serve_a_classifier_but_no_tagger(tmp_path):
    def t5(kind):
        return save(
            tmp_path / kind,
            f"T5For{kind}Classification",
            transformers.ByT5Tokenizer(),
            decoder_start_token_id=0,
            d_kv=8,
            d_ff=16,
            max_position_embeddings=None,
        )

    model, words = t5("Sequence")
    _, _, [own] = answers(tmp_path / "Sequence", [Example("a good film")])
    theirs = model(**words("a good film", return_tensors="pt")).logits
    np.testing.assert_allclose(own, theirs.detach(), atol=1e-4)
    t5("Token")
    with pytest.raises(alberti.ModelError, match="where its tokens lie"):
        load_teacher(str(tmp_path / "Token"), None)


@pytest.mark.parametrize("architecture", ["DebertaV2", "GPT2"])
def test_a_tagger_answers_at_each_words_first_token(tmp_path, architecture):
    words = families.byte_level()
    if architecture == "GPT2":  # It has no special tokens around a text.
        words = transformers.TokenizersBackend(tokenizer_object=words.backend_tokenizer)
        words.backend_tokenizer.post_processor = None
    model, words = save(tmp_path, f"{architecture}ForTokenClassification", words, id2label=TAGS)
    texts = ["john lives in zanzibar", "mary", "", "john lives in paris " * 20]
    _, items, outputs = answers(tmp_path, [*map(Example, texts)])
    assert [len(own) for own in outputs] == [4, 1, 1, 80] and items[-1].windowed
    for text, item, own in zip(texts[:2], items, outputs, strict=False):
        alone = words(text, return_tensors="pt")
        firsts = [alone.char_to_token(unit.start) for unit in item.layout]
        np.testing.assert_allclose(own, model(**alone).logits[0, firsts].detach(), atol=1e-4)


def test_a_tagger_reads_each_chinese_character(tmp_path):
    text = "约翰住在 new york 和巴黎"
    words = families.wordpiece([*tiny.VOCABULARY, *"约翰住在巴黎"])
    model, _ = save(tmp_path, "ModernBertForTokenClassification", words, id2label=TAGS, **MODERN)
    _, _, [own] = answers(tmp_path, [Example(text)])
    theirs = model(**words(text, return_tensors="pt")).logits[0, 1:-1]
    np.testing.assert_allclose(own, theirs.detach(), atol=1e-4)


def test_a_bare_decoder_embeds_without_a_padding_token(tmp_path):
    words = transformers.TokenizersBackend(tokenizer_object=families.byte_level().backend_tokenizer)
    model, words = save(tmp_path, "GPT2Model", words)
    assert words.pad_token is None
    texts = [*TEXTS[:3], "good film " * 40]
    task, items, outputs = answers(tmp_path, [*map(Example, texts)], "embed")
    assert items[-1].truncated  # so the student will read what the teacher did
    for text, own in zip(texts, outputs, strict=True):
        states = model(**words(text, truncation=True, max_length=34, return_tensors="pt"))[0]
        np.testing.assert_allclose(task.logits(own), states[0].mean(0).detach(), atol=1e-4)


@pytest.mark.parametrize("architecture", ["MPNetModel", "BertModel"])
def test_an_embedder_answers_as_in_sentence_transformers(embedder, architecture):
    folder, model = embedder(architecture)
    examples = [Example(TEXTS[0]), Example(TEXTS[1], TEXTS[2])]
    task, items, outputs = answers(folder, examples)
    single, pair = task.answers(examples, items, outputs)
    ours = [single.embedding, pair.embedding, pair.pair_embedding]
    np.testing.assert_allclose(ours, model.encode(TEXTS[:3]), atol=1e-5)


@pytest.mark.parametrize("graded", ["data", "valid"])
def test_an_embedders_labels_are_taken_on_their_own_scale(embedder, graded):
    """Both those of the user and the teacher's own then train towards cosines."""
    pairs = [row | {"score": 5 * row["score"]} for row in toy.rows("embed", 30)]
    data, valid = (pairs, TEXTS) if graded == "data" else (TEXTS, pairs)
    sources = Sources(data, valid, None, ReadOptions())
    teacher, split = read_teacher(str(embedder("MPNetModel")[0]), sources, TaskSettings(), 0)
    rows = teacher.encode(split.examples)
    cosines = np.array([target.values for target in rows.targets(split.task)])
    by_teacher = [n for n, row in enumerate(rows.examples) if row.text in TEXTS]
    theirs = split.task.answers(rows.examples, rows.items, teacher.outputs(rows))
    assert set(np.delete(cosines, by_teacher)) == {0, 1}
    assert cosines[by_teacher] == pytest.approx([theirs[n].similarity for n in by_teacher], 1e-4)


@pytest.mark.slow
def test_compress_saves_a_student_that_alberti_runs(cli, deberta, reviews, listed, tmp_path):
    refused = cli("predict", deberta, "-t", "good")
    assert (refused.code, "alberti compress" in refused.stderr) == (2, True)
    found = cli("compress", deberta, "--data", reviews, "-o", tmp_path / "m", "--max-drop", 5).json
    assert (found["teacher"], found["teacher_score"]) == (deberta.name, 1)
    assert checkpoint.read(tmp_path / "m").int8 and found["speedup"] > 0
    assert alberti.evaluate(tmp_path / "m", tiny.reviews(200, seed=9))["accuracy"] >= 0.95


@pytest.mark.slow
def test_distill_teaches_a_small_encoder(cli, deberta, reviews, listed, tmp_path):
    options = ["--max-steps", 60, "--lr", 1e-2, "--augment", 0, "--hidden-weight", 1]
    outcome = cli("distill", deberta, "--data", reviews, "-o", tmp_path / "m", *options)
    assert "--hidden-weight does not apply" in outcome.stderr
    assert alberti.load(tmp_path / "m").config.hidden_size == 16
    assert alberti.evaluate(tmp_path / "m", tiny.reviews(200, seed=9))["accuracy"] >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("command", [alberti.compress, alberti.distill])
def test_an_embedders_student_answers_in_its_space(embedder, listed, tmp_path, command):
    folder, teacher = embedder("MPNetModel", "mean")
    texts, unseen = ([text for text, _ in tiny.reviews(n, seed=n)] for n in (300, 50))
    options = {"max_drop": 100} if command is alberti.compress else {"max_steps": 2, "lr": 1e-4}
    command(folder, texts, tmp_path / "m", **options)
    theirs, ours = teacher.encode(unseen), alberti.load(tmp_path / "m").logits(unseen)
    assert np.square(ours - theirs).mean() < 0.9 * theirs.var(0).mean()


@pytest.mark.slow
def test_a_taggers_student_has_its_tags(listed, tmp_path):
    save(tmp_path / "teacher", "MPNetForTokenClassification", families.byte_level(), id2label=TAGS)
    rows = toy.rows("tag", 300)
    found = alberti.compress(tmp_path / "teacher", rows, tmp_path / "m")
    assert alberti.load(tmp_path / "m").task.labels == tuple(TAGS.values())
    assert alberti.evaluate(tmp_path / "m", toy.rows("tag", 50, 1))["f1"] > found["teacher_score"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [alberti.compress, alberti.distill])
def test_a_rerankers_student_compares_texts_and_gives_its_logits(
    deberta, encoders, monkeypatch, tmp_path, command
):
    """The labels are 0 and 1, and the teacher's outputs are far from both."""
    monkeypatch.setattr(bases, "SMALL_ENCODERS", [])
    monkeypatch.setattr(bases, "RERANKERS", [encoders(3)])
    monkeypatch.setattr("alberti.training.defaults.MAX_EPOCHS", 5)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(deberta)
    weights = model.state_dict()
    weights["classifier.weight"] = weights["classifier.weight"].diff(dim=0)
    weights["classifier.bias"] = weights["classifier.bias"].diff() - 10
    model.config.id2label, model.config.label2id = {0: "LABEL_0"}, {"LABEL_0": 0}
    model.save_pretrained(tmp_path / "teacher", state_dict=weights)
    families.wordpiece().save_pretrained(tmp_path / "teacher")
    rows = [
        {"query": text, "passage": f"the {n % 7}", "score": int(label == "pos")}
        for n, (text, label) in enumerate(tiny.reviews(400))
    ]
    options = {"max_drop": 1.5} if command is alberti.compress else {"max_steps": 60, "lr": 1e-2}
    command(tmp_path / "teacher", rows[:300], tmp_path / "m", valid=rows[300:], **options)
    pairs = [(row["query"], row["passage"]) for row in rows[300:]]
    theirs = np.concatenate(answers(tmp_path / "teacher", [Example(*pair) for pair in pairs])[2])
    errors = alberti.load(tmp_path / "m").logits(pairs) - theirs
    assert abs(errors.mean()) < theirs.std() / 4 and errors.var() < theirs.var() / 2


def test_a_student_with_no_fallback_passes_by_its_drop_alone(
    cli, deberta, reviews, encoders, monkeypatch, tmp_path
):
    monkeypatch.setattr(students, "tune_and_select", untuned)

    def outcome(value, recall=0.0):
        drop = Drop(value, 0.02, 100, np.array([recall, 0]), np.zeros(2))
        monkeypatch.setattr(Reference, "drop", lambda *_: drop)
        options = ["--student", encoders(1), "--overwrite"]
        return cli("compress", deberta, "--data", reviews, "-o", tmp_path / "m", *options)

    assert outcome(0.005).json["margin"] == 0
    refused = outcome(0.005, recall=0.1)
    assert refused.code == 1
    assert "lost too much recall. Allow a --max-drop of about 3.4." in refused.stderr


def untuned(run, job, settings, **_):
    head = tiny.random_weights(job.base.head.shapes(job.base.config))
    return mock.Mock(model=replace(job.base, weights=job.base.weights | head))


@pytest.mark.parametrize("command", ["compress", "distill"])
def test_labels_in_another_order_are_noticed(cli, deberta, tmp_path, encoders, command):
    other = {"pos": "neg", "neg": "pos"}
    path = tiny.write_csv(tmp_path / "rows.csv", [(t, other[y]) for t, y in tiny.reviews(200)])
    outcome = cli(command, deberta, "--data", path, "-o", tmp_path / "m", "--student", encoders(1))
    assert (outcome.code, "another order it would be on 100%" in outcome.stderr) == (2, True)


def test_a_teacher_that_knows_the_rows_by_heart_is_noticed(cli, deberta, listed, tmp_path):
    """The labels are random, so only a teacher that has seen them can give them."""
    chance, path = random.Random(0), tmp_path / "rows.csv"
    texts = [tiny.sentence(chance, *chance.choices(tiny.NAMES, k=3)) for _ in range(300)]
    tiny.write_csv(path, [(text, chance.choice(["neg", "pos"])) for text in texts])
    labels = dict(row.split(",") for row in path.read_text().splitlines())

    def by_heart(self, rows):
        return [np.eye(2, dtype="f")[[int(labels[e.text] == "pos")]] for e in rows.examples]

    command = ["compress", deberta, "--data", path, "-o", tmp_path / "m"]
    with (
        mock.patch.object(ForeignClassifier, "_outputs", by_heart),
        mock.patch.object(students, "label_texts", side_effect=KeyboardInterrupt),
    ):
        outcome = cli(*command)
        assert (outcome.code, "by heart" in outcome.stderr.splitlines()[-1]) == (2, True)
        valid = tiny.write_csv(tmp_path / "valid.csv", list(labels.items())[1:60])
        assert cli(*command, "--valid", valid).code == 130


def test_what_cannot_teach_is_refused_with_a_remedy(cli, deberta, reviews, tmp_path):
    save(tmp_path / "untuned", "MPNetForMaskedLM")
    regression = {"problem_type": "regression", "num_labels": 3}
    save(tmp_path / "three", "MPNetForSequenceClassification", **regression)
    save(tmp_path / "shallow", "MPNetModel")
    families.edit_json(tmp_path / "shallow/config.json", num_hidden_layers=3)
    for name in ("headless", "custom"):
        save(tmp_path / name, "MPNetModel")
        config = json.loads((tmp_path / name / "config.json").read_text())
        config["architectures"] = ["MPNetForSequenceClassification"]
        if name == "custom":
            config |= {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config"}}
            (tmp_path / name / "own.py").write_text("raise SystemExit('It ran.')")
        (tmp_path / name / "config.json").write_text(json.dumps(config))
    for teacher, options, remedy in [
        (deberta, ["--student", "none"], "Leave out --student none"),
        (deberta, ["--student", "tiny"], "Name a pretrained model"),
        (tmp_path / "untuned", [], "Tune it in transformers first"),
        (tmp_path / "headless", [], "its weights lack classifier"),
        (tmp_path / "shallow", ["--task", "embed"], "its weights lack encoder.layer.2"),
        (tmp_path / "three", [], "gives 3 numbers"),
        (tmp_path / "custom", [], "never runs"),
        (tmp_path / "custom", ["--task", "embed"], "never runs"),
    ]:
        outcome = cli("compress", teacher, "--data", reviews, "-o", tmp_path / "m", *options)
        assert (outcome.code, (tmp_path / "m").exists()) == (2, False)
        assert remedy in outcome.stderr


def test_without_the_extra_the_error_names_it(cli, deberta, reviews, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    outcome = cli("distill", deberta, "--data", reviews, "-o", tmp_path / "m")
    assert (outcome.code, "[teachers]" in outcome.stderr) == (2, True)
