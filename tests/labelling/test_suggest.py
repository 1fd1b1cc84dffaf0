"""`suggest`, from a pool to the file that a person fills in."""

import csv
import random
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import tiny
from support import hub

import alberti
from alberti import checkpoint
from alberti.analysis import pool
from alberti.data import Example, read_labelled
from alberti.data.copies import fingerprint
from alberti.engine import embedding
from alberti.publishing import save_model

LONG = (
    "the film in new york is a very good story and the cast is quite lovely and the plot was fine "
    "and john and mary in paris was great"
)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny.with_telling_words(tmp_path_factory.mktemp("models") / "encoder", 30)


@pytest.fixture
def suggest(encoder, tmp_path):
    """The rows of a new file."""

    def run(source, name="round.csv", **options):
        alberti.suggest(source, tmp_path / name, base=encoder, **options)
        return rows_of(tmp_path / name)

    return run


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def texts_of(rows):
    return [row["text"] for row in rows]


def fill_in(path, label_of):
    rows = [row | {"label": label_of(row["text"])} for row in rows_of(path)]
    return tiny.write_csv(path, [row.values() for row in rows], header=list(rows[0]))


def test_rounds_never_repeat_a_row_and_go_back_to_the_reader(cli, encoder, tmp_path):
    truth = dict(tiny.reviews(100))
    source = tiny.write_csv(tmp_path / "pool.csv", enumerate(truth), ("id", "text"))
    files = []
    for number in range(3):
        labelled = ["--labelled", *files] if files else []
        path = tmp_path / f"round{number}.csv"
        found = cli("suggest", source, "--count", 20, "-o", path, "--base", encoder, *labelled).json
        rows = rows_of(path)
        assert found["examples"] == 20 and list(rows[0]) == ["id", "text", "suggested", "label"]
        assert all([*truth][int(row["id"])] == row["text"] and not row["label"] for row in rows)
        assert {row["suggested"] for row in rows} == ({"pos", "neg"} if files else {""})
        files.append(fill_in(path, truth.get))
    examples = read_labelled(files).examples
    assert len({example.text for example in examples}) == 60
    assert all(example.label == truth[example.text] for example in examples)


def test_no_near_copy_of_a_labelled_row_or_of_another_pick_is_chosen(suggest, caplog):
    other = LONG.replace("good", "awful")[::-1]
    texts = ["A good film!", "RT @john a good film", f"{LONG} too", other, f"{other} a", "dull"]
    rows = suggest([*texts, "DULL", " "], labelled=[("a good film", "pos"), (LONG, "neg")])
    assert sorted(text.lower()[:9] for text in texts_of(rows)) == ["dull", other[:9]]
    assert "only 2 rows left" in caplog.text


def test_rows_that_a_person_passed_over_are_not_shown_again(suggest, tmp_path, caplog):
    texts = [*dict(tiny.reviews(20))]
    first = texts_of(suggest(texts, "first.csv", count=10))
    second = texts_of(suggest(texts, labelled=tmp_path / "first.csv"))
    assert sorted(first + second) == sorted(texts)
    assert "10 of its rows have no label yet" in caplog.text


def test_a_model_rules_out_its_own_rows_and_leads_to_those_it_is_unsure_of(
    suggest, classifier, reviews
):
    chance = random.Random(1)
    mixed = [tiny.sentence(chance, "good", "awful") for _ in range(10)]
    texts = [*texts_of(rows_of(reviews)), *dict(tiny.reviews(150, seed=5)), *mixed]
    rows = suggest(texts, count=8, model=classifier)
    record, model = checkpoint.read_split(classifier), alberti.load(classifier)
    assert {fingerprint(Example(t)) for t in texts_of(rows)}.isdisjoint(record.train | record.valid)
    answers = model.predict(texts_of(rows))
    assert [row["suggested"] for row in rows] == [answer.label for answer in answers]
    least_sure = min(mixed, key=lambda text: model.predict([text])[0].score)
    assert least_sure in texts_of(rows)


def test_the_caution_of_early_exits_does_not_change_the_choice(suggest, tmp_path):
    texts, chosen = [*dict(tiny.reviews(120))], []
    for temperature in (1, 50):
        folder = tmp_path / f"model-{temperature}"
        tiny.save(folder, ["neg", "pos"], exits=True, exit_temperature=temperature)
        scores = alberti.load(folder, depth=1).predict_proba(texts).max(1)
        stored = checkpoint.read(folder)
        config = replace(stored.config, exit_threshold=float(np.median(scores)))
        save_model(replace(stored, config=config), folder := folder.with_suffix(".early"))
        assert len({answer.depth for answer in alberti.load(folder).predict(texts)}) > 1
        chosen.append(suggest(texts, f"{temperature}.csv", count=10, model=folder))
    assert chosen[0] == chosen[1]


def test_rows_like_a_skipped_one_are_avoided_but_not_those_where_a_person_stopped(
    suggest, tmp_path
):
    truth = dict(tiny.reviews(100))
    good, bad = ([text for text in truth if truth[text] == label] for label in ("pos", "neg"))
    done, blank = [(text, "", "pos") for text in good[:5]], [(text, "", "") for text in bad[:5]]
    found = {}
    for name, rows in {"skipped": blank + done, "stopped": done + blank}.items():
        earlier = tiny.write_csv(tmp_path / f"{name}.csv", rows, ("text", "suggested", "label"))
        chosen = suggest([*truth], f"after-{name}.csv", count=20, labelled=earlier)
        found[name] = sum(text in bad for text in texts_of(chosen))
    assert 4 * found["skipped"] < found["stopped"]


def test_sets_of_labels_pairs_and_numbers(suggest, tuned):
    texts = [*dict(tiny.reviews(30, seed=7))]
    model = alberti.load(tuned("multilabel").output)
    guesses = [row["suggested"] for row in suggest(texts, "sets.csv", model=model)]
    assert {label for guess in guesses for label in guess.split("|")} - {""} <= {*model.labels}
    assert any(guesses)

    pairs = [{"premise": a, "hypothesis": b} for a, b in pairwise(texts)]
    scored = [pair | {"label": number / 7} for number, pair in enumerate(pairs[:9])]
    rows = suggest(pairs, "pairs.csv", labelled=scored)
    assert sorted(row["premise"] for row in rows) == sorted(texts[9:-1])
    assert not any(row["suggested"] for row in rows)


@pytest.mark.parametrize(
    ("column", "header"),
    [("label", "text,label,suggested"), ("intent", "text,intent,suggested,label")],
)
def test_a_partly_labelled_pool_is_its_own_labelled_file(suggest, column, header):
    truth = tiny.reviews(40)
    source = [{"text": text, column: label * (n < 25)} for n, (text, label) in enumerate(truth)]
    rows = suggest([{"text": truth[0][0].upper(), column: None}, *source])
    assert sorted(texts_of(rows)) == sorted(text for text, _ in truth[25:])
    assert ",".join(rows[0]) == header
    assert {row["suggested"] for row in rows} == {"pos", "neg"}


def test_a_fully_labelled_pool_is_refused_with_advice_that_works(suggest, reviews):
    with pytest.raises(alberti.DataError, match="name a new column with --label-column"):
        suggest(reviews)
    [row] = suggest(reviews, count=1, label_column="mood")
    assert list(row) == ["text", "label", "suggested", "mood"] and not row["mood"]


def test_a_full_column_of_other_classes_is_kept_and_not_learned(suggest):
    rows = suggest([{"text": text, "category": kind} for text, kind in tiny.reviews(20)], count=5)
    assert len(rows) == 5 and all(row["category"] and not row["suggested"] for row in rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"])
def test_texts_stay_text_and_come_back_as_they_were(encoder, tmp_path, suffix):
    texts = ["=1+1 is good", "@john a film", "- a plot", 'a "cast",\nin two lines', "快递太慢了"]
    alberti.suggest(texts, path := tmp_path / f"round{suffix}", base=encoder)
    assert sorted(e.text for e in read_labelled(path, partly=True).unlabelled) == sorted(texts)
    if suffix == ".csv":
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        assert not any(text[0] in "=@-" for text in texts_of(rows_of(path)))


def test_the_pools_form_is_not_taken_for_that_of_the_labelled_files(suggest, tmp_path):
    truth = dict(tiny.reviews(20))
    source = tmp_path / "pool.csv"
    source.write_text("".join(f"{text};{text[::-1]}\n" for text in truth), encoding="utf-16")
    form = {"encoding": "utf-16", "delimiter": ";", "header": False, "text_column": 1}
    first = suggest(source, "first.csv", count=10, **form)
    second = suggest(source, labelled=fill_in(tmp_path / "first.csv", truth.get), **form)
    assert sorted(texts_of(first + second)) == sorted(truth)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "filled.csv"], "may hold someone's labels"),
        (["-o", "pool.txt"], "is the input file"),
        (["-o", "new.doc"], "End it in one of"),
        (["-o", "new.csv", "--count", 0], "--count must be from 1"),
        (["-o", "new.csv", "filled.csv"], "Give one POOL"),
        (["-o", "new.csv", "--labelled", "pool.txt"], "has no labels"),
        (["-o", "new.csv", "--labelled", "filled.csv"], "only texts that are labelled"),
        (["-o", "new.csv", "--label-column", "text"], "is the text"),
    ],
)
def test_bad_input_is_refused_before_any_model_is_loaded(
    cli, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pool.txt").write_text("a good film\n")
    (tmp_path / "filled.csv").write_text("text,suggested,label\na good film,,pos\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli("suggest", "pool.txt", "--base", "./absent", *arguments)
    assert outcome.code == 2 and message in " ".join(outcome.stderr.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_model_must_be_a_classifier(suggest, base):
    with pytest.raises(alberti.UsageError, match="--model is for a classifier"):
        suggest(["a film"], model=alberti.load(base, task="embed"))


def test_random_rows_follow_the_seed_and_leave_out_labelled_ones(tmp_path):
    rows = tiny.reviews(60)
    drawn = []
    for number, seed in enumerate([0, 0, 1]):
        options = {"count": 20, "random": True, "seed": seed, "labelled": rows[:30]}
        alberti.suggest([*dict(rows)], tmp_path / f"{number}.csv", **options)
        drawn.append(texts_of(rows_of(tmp_path / f"{number}.csv")))
    assert drawn[0] == drawn[1] != drawn[2]
    assert len({*drawn[0]} & dict(rows[30:]).keys()) == 20


def test_a_large_pool_is_sampled_evenly_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(pool, "SAMPLE_ROWS", 100)

    def sampled(count):
        sample = pool.Sample(seed=0)
        tracemalloc.start()
        for row in range(count):
            sample.add(Example(f"text {row % 4 and row}", row=row))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [row.example for row in sample.rows()], peak

    (_, small), (examples, large) = sampled(1000), sampled(8000)
    assert large < 1.5 * small
    assert len({example.text for example in examples}) == 100
    assert 35 < sum(example.row < 4000 for example in examples) < 65


@pytest.mark.slow
def test_it_needs_no_training_extra(encoder, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'sklearn'])); "
        "import alberti.cli; alberti.cli.main()"
    )
    arguments = ["suggest", "-", "-o", tmp_path / "a.csv", "--base", encoder, "--label-names=a,b"]
    run = partial(subprocess.run, input=b"a good film\na bad film\n", check=True)
    run([sys.executable, "-c", code, *arguments])
    assert len(rows_of(tmp_path / "a.csv")) == 2


@pytest.mark.parametrize(
    ("texts", "names", "expected"),
    [
        (["where is my parcel"], ["delivery"], embedding.ENGLISH),
        (["where is my parcel"], ["物流"], embedding.MULTILINGUAL),
        (["我的快递到哪里了"], [], embedding.MULTILINGUAL),
        (["wo ist mein Paket"], [], embedding.MULTILINGUAL),
    ],
)
def test_the_encoder_suits_the_language(texts, names, expected):
    assert embedding.encoder_name([*map(Example, texts)], names) == expected


@pytest.mark.slow
def test_names_alone_give_suggestions(tmp_path):
    truth = {
        "where is my parcel": "delivery",
        "the courier has not come yet": "delivery",
        "I was charged twice for this": "billing",
        "can you send me the invoice": "billing",
    }
    hub(embedding.ENGLISH)
    names = {"delivery": "shipping", "billing": "payments"}
    alberti.suggest([*truth], tmp_path / "a.csv", label_names=names, base=embedding.ENGLISH)
    assert {row["text"]: row["suggested"] for row in rows_of(tmp_path / "a.csv")} == truth
