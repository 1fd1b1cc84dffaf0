"""`build` from the labels' names, a few rows and unlabelled text, on a tiny sentence encoder."""

import random
from dataclasses import replace

import numpy as np
import pytest
import tiny

import alberti
from alberti import checkpoint
from alberti.compression import exits
from alberti.data import Origin, ReadOptions
from alberti.engine import embedding
from alberti.pipeline import few_shot
from alberti.presets import PRESETS
from alberti.publishing import save_model
from alberti.publishing.card import NO_SCORE
from alberti.tasks.classify import Classification
from alberti.training.few_shot import FewShot
from alberti.training.name_rows import with_rows_for_names
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.settings import FitSettings

TOPICS = {"praise": tiny.GOOD, "complaint": tiny.BAD, "travel": ["paris", "york", "lives"]}
DESCRIBED = {name: " ".join(words) for name, words in TOPICS.items()}
QUIET = {"threads": 1, "precision": "fp32"}


def rows(count, seed):
    chance = random.Random(seed)
    labels = chance.choices([*TOPICS], k=count)
    return [(tiny.sentence(chance, *chance.choices(TOPICS[name], k=2)), name) for name in labels]


POOL, UNSEEN = rows(300, 0), rows(90, 1)
TEXTS = [text for text, _ in POOL]


@pytest.fixture(scope="module", autouse=True)
def encoder(tmp_path_factory):
    """The words of a topic share a large vector."""
    folder = tmp_path_factory.mktemp("hub")
    shape = {"hidden_size": 16, "heads": 4, "projection": False, "family": "bert"}
    random_model = tiny.save(folder / "random", passes=tiny.plan_passes(2, share="none"), **shape)
    model = checkpoint.read(random_model)
    words = model.weights["embeddings.word.weight"].copy()
    for place, own in enumerate(TOPICS.values(), 1):
        words[[*map(tiny.VOCABULARY.index, own)]] = 10 * words[-place]
    weights = model.weights | {"embeddings.word.weight": words}
    save_model(replace(model, weights=weights), folder / "encoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(few_shot, "encoder_name", lambda *_: str(folder / "encoder"))
        patch.setattr(embedding, "encoder_name", few_shot.encoder_name)
        patch.setattr(exits, "NEW_TEXTS", 100)
        patch.setitem(PRESETS, "base", replace(tiny.CONFIG, passes=tiny.plan_passes(40)))
        yield


def test_names_and_texts_alone_make_a_fast_model_with_no_score(cli, tmp_path):
    names, pool, folder = tmp_path / "names.txt", tmp_path / "pool.txt", tmp_path / "m"
    names.write_text("".join(f"{name}: {words}\n" for name, words in DESCRIBED.items()))
    pool.write_text("\n".join(TEXTS))
    result = cli("build", pool, "--label-names", names, "-o", folder, "--threads", 1).json
    assert not (result["scores"] or result["baselines"] or result["interval"])
    card, model = (folder / "README.md").read_text(encoding="utf-8"), alberti.load(folder)
    assert "No score was measured" in result["summary"] and "No score was measured" in card
    assert "| score |" not in card and DESCRIBED["travel"] in card
    assert model.int8 and model.config.thresholds
    assert alberti.evaluate(folder, UNSEEN)["accuracy"] > 0.9
    record = checkpoint.read_split(folder)
    assert not (record.train or record.valid)  # So any text may still be labelled, or calibrate.
    calibrating = [tiny.write_csv(tmp_path / "new.csv", UNSEEN), "--target-precision", 0.8]
    outcome = cli("calibrate", folder, *calibrating, "-o", tmp_path / "router")
    assert outcome.json["precision"] > 0.8 and "does not record" not in outcome.stderr
    assert DESCRIBED["travel"] in (folder / "training/settings.toml").read_text()


def test_partly_filled_suggestions_go_beside_the_pool_and_a_name_needs_no_rows(cli, tmp_path):
    header = ("text", "channel", "suggested", "label")
    filled = [(text, "web", "praise", "" if name == "travel" else name) for text, name in POOL[:30]]
    files = [tiny.write_csv(tmp_path / f"{n}.csv", filled[n::2], header) for n in (0, 1)]
    pool = tiny.write_csv(tmp_path / "pool.csv", [(text, "web") for text in TEXTS], header[:2])
    result = alberti.build([pool, *files], tmp_path / "m", label_names=DESCRIBED, **QUIET)
    count = sum(bool(row[-1]) for row in filled)
    assert not (result.scores or result.baselines) and result.training["steps"] == 0
    card = (result.output / "README.md").read_text(encoding="utf-8")
    assert NO_SCORE in result.summary and NO_SCORE in card
    assert "| score |" not in card and len(checkpoint.read_split(result.output).train) == count
    assert f"{count} labelled rows" in result.summary and "as unlabelled text" in result.summary
    assert result.more_labels["labels"] == ["travel"] and "'travel' needs rows" in result.summary
    assert alberti.evaluate(result.output, UNSEEN)["macro_f1"] > 0.9


@pytest.mark.parametrize("pool", [TEXTS, [text for text, name in POOL if name != "travel"], None])
def test_a_name_without_rows_gets_its_own_texts_or_else_made_up_ones(pool):
    labelled = [row for row in rows(90, 2) if row[1] != "travel"]
    sources = Sources(labelled, None, pool, ReadOptions(label_names=tuple(TOPICS)))
    settings = FitSettings(base="auto", epochs=1)
    read = read_rows(sources, settings, semi_supervised=True)
    before = replace(split_rows(read, settings), descriptions=DESCRIBED)
    split = with_rows_for_names(before, settings)
    guessed = [row for row in split.train if row.origin is Origin.GUESSED]
    assert {row.label for row in guessed} == {"travel"} and 20 < len(guessed) < 30
    if pool is TEXTS:
        assert {dict(POOL)[row.text] for row in guessed} == {"travel"}
    else:
        assert all(DESCRIBED["travel"] in row.text for row in guessed)
    assert split.held_out == before.held_out and split.record() == before.record()


def test_a_false_answer_of_a_name_without_rows_costs_only_one_row():
    labelled = [row for row in rows(90, 2) if row[1] != "travel"]
    sources = Sources(labelled, None, None, ReadOptions(label_names=tuple(TOPICS)))
    settings = FitSettings(base="auto")
    read = read_rows(sources, settings, semi_supervised=True)
    split = with_rows_for_names(split_rows(read, settings), settings)
    answers = [Classification(row.label, 1.0) for row in split.examples]
    answers[0] = Classification("travel", 1.0)
    assert 0.98 < split.task.score(split.examples, answers)["macro_f1"] < 1


def test_rows_that_were_not_picked_give_a_score(tmp_path):
    result = alberti.build(POOL[:30], tmp_path, unlabelled=TEXTS, **QUIET)
    assert result.scores["examples"] == 30 and result.scores["accuracy"] > 0.9


def test_validation_rows_score_a_model_from_names(tmp_path):
    result = alberti.build(TEXTS[:40], tmp_path, valid=UNSEEN, label_names=DESCRIBED, **QUIET)
    assert result.scores["examples"] == len(UNSEEN)
    found = alberti.evaluate(tmp_path, UNSEEN)["accuracy"]
    assert result.scores["accuracy"] == pytest.approx(found, abs=0.03)


@pytest.mark.parametrize("data", [TEXTS[:3], POOL[:2], POOL[:5]], ids=["texts", "2 rows", "5 rows"])
def test_a_handful_is_enough(tmp_path, data):
    result = alberti.build(data, tmp_path, label_names=DESCRIBED, **QUIET)
    assert bool(result.scores) == (len(data) == 5)
    assert set(alberti.load(tmp_path).task.labels) == set(TOPICS)


@pytest.mark.slow
def test_a_tuned_model_answers_a_name_without_rows(tmp_path):
    labelled = [row for row in rows(150, 2) if row[1] != "travel"]
    options = {"base": few_shot.encoder_name(), "label_names": DESCRIBED, "lr": 3e-3, "folds": 0}
    result = alberti.build(labelled, tmp_path, unlabelled=TEXTS, **options, **QUIET)
    assert result.training["steps"] and result.more_labels["labels"] == ["travel"]
    assert all(label["f1"] > 0.9 for label in alberti.evaluate(tmp_path, UNSEEN)["labels"])
    assert "no rows for 'travel'" in (tmp_path / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "--label-names a,b,c"),
        ({"label_names": "0,1"}, "name: description"),
        ({"label_names": DESCRIBED, "task": "multilabel"}, "only the task classify"),
    ],
)
def test_texts_without_labels_need_names_that_say_something(tmp_path, options, advice):
    with pytest.raises(alberti.DataError, match=advice):
        alberti.build(TEXTS, tmp_path / "m", **options)
    assert not (tmp_path / "m").exists()


def clusters(chance, centres, count, noise):
    labels = np.arange(count) % len(centres)
    return (centres[labels] + chance.normal(0, noise, (count, centres.shape[1]))).astype(
        "f"
    ), labels


def test_unlabelled_texts_correct_a_head_from_one_row_a_label():
    chance = np.random.default_rng(0)
    centres = chance.normal(size=(8, 32))
    (states, _), (unseen, truth) = (clusters(chance, centres, 800, 1.2) for _ in "ab")
    names = chance.normal(size=(8, 32)).astype("f")

    def accuracy(texts):
        learner = replace(FewShot.of(texts, np.eye(8, dtype="f"), names), names=names[:0])
        return (learner.head()(unseen).argmax(1) == truth).mean()

    assert accuracy(states) > max(0.9, accuracy(states[:8]) + 0.1)


@pytest.mark.parametrize("are_picked", [True, False])
def test_rows_between_the_classes_are_found_to_be_harder(are_picked):
    chance = np.random.default_rng(0)
    centres = chance.normal(size=(8, 32))
    states, labels = clusters(chance, centres, 400, 1.0)
    if are_picked:
        states[:40] += 0.4 * (centres[chance.integers(8, size=40)] - centres[labels[:40]])
    learner = FewShot.of(states, np.eye(8, dtype="f")[labels[:40]], centres.astype("f"))
    assert learner.has_harder_rows(np.split(np.arange(40), 5)) == are_picked


@pytest.mark.parametrize("are_telling", [True, False])
def test_names_that_mislead_are_not_used(are_telling):
    chance = np.random.default_rng(0)
    centres = chance.normal(size=(8, 32))
    states, labels = clusters(chance, centres, 200, 1.2)
    names = centres if are_telling else np.roll(centres, 1, 0)
    learner = FewShot.of(states, np.eye(8, dtype="f")[labels[:24]], names.astype("f"))
    chosen = learner.with_names_if_they_help(np.split(np.arange(24), 3))
    assert bool(len(chosen.names)) == are_telling
