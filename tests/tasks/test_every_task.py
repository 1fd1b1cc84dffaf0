"""Each task through fit, quantize, evaluate and predict, and there and back with transformers."""

import csv
import json
import pickle
import random
import shutil

import numpy as np
import oracle
import pytest
import support
import tiny
import toy
import transformers

import alberti
from alberti import checkpoint
from alberti.text import Tokenizer

# The metric and its floor; an answer's fields; transformers' class
TASKS = {
    "regress": ("r2", 0.9, ["value"], "ForSequenceClassification"),
    "multilabel": ("micro_f1", 0.95, ["labels"], "ForSequenceClassification"),
    "tag": ("f1", 0.95, ["entities"], "ForTokenClassification"),
    "qa": ("f1", 0.95, ["answer", "start", "end", "score"], "ForQuestionAnswering"),
    "choice": ("accuracy", 0.95, ["index", "text", "score"], "ForMultipleChoice"),
    "mask": ("accuracy", 0.8, ["masks"], "ForMaskedLM"),
    "embed": ("pearson", 0.9, ["embedding", "pair_embedding", "similarity"], ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_the_main_job(cli, tuned, tmp_path, task):
    metric, floor, fields, _ = TASKS[task]
    result, small = tuned(task), tmp_path / "int8"
    assert result.task == task
    train = toy.write_jsonl(tmp_path / "train.jsonl", toy.rows(task, 600))
    test = toy.write_jsonl(tmp_path / "test.jsonl", toy.rows(task, 60, seed=1))
    assert cli("quantize", result.output, "--data", train, "-o", small).json["agreement"] >= 0.98
    before = cli("evaluate", result.output, test, "--errors", tmp_path / "errors.csv").json
    after = cli("evaluate", small, test).json
    assert before["examples"] == 60
    assert min(before[metric], after[metric]) >= floor
    assert after[metric] == pytest.approx(before[metric], abs=0.02)

    answers = cli("predict", small, test).rows
    assert [list(answer) for answer in answers] == [fields] * 60
    copy = pickle.loads(pickle.dumps(alberti.load(small)))
    alone = [copy.predict([row])[0].to_dict() for row in toy.rows(task, 60, seed=1)]
    assert json.loads(json.dumps(alone)) == answers
    assert cli("predict", small, test, "-o", tmp_path / "out.csv").json["examples"] == 60
    assert len(list(csv.DictReader((tmp_path / "out.csv").open()))) == 60


@pytest.mark.parametrize("task", TASKS)
def test_transformers_gives_the_same_logits_there_and_back(tuned, tmp_path, task):
    import torch

    folder = tuned(task).output
    theirs = getattr(transformers, f"AutoModel{TASKS[task][3]}").from_pretrained(folder)
    model = alberti.load(folder)
    given = "john [MASK] in paris" if task == "mask" else toy.rows(task, 1, seed=2)[0]
    [row] = model.rows([given])
    wanted = []
    for tokens in row.item.sequences:
        if task == "choice":
            ids = torch.tensor([[tokens.ids]])
            segments = (torch.arange(len(tokens.ids)) >= tokens.second).long()[None, None]
            wanted.append(theirs(ids, token_type_ids=segments).logits.detach())
            continue
        found = oracle.through_transformers(theirs, tokens)
        values = torch.stack([found[0], found[1]], -1) if task == "qa" else found[0]
        wanted.append(values if values.ndim == 2 else values[0, list(tokens.reads)])
    np.testing.assert_allclose(row.outputs, np.concatenate(wanted), rtol=1e-5, atol=1e-4)

    theirs.config.__dict__.pop("alberti")  # as if they had trained it
    theirs.save_pretrained(tmp_path)
    shutil.copy(folder / "tokenizer.json", tmp_path)
    back = alberti.load(tmp_path, task=task)
    np.testing.assert_allclose(next(back.rows([given])).outputs, row.outputs, atol=1e-6)


def test_a_tuned_model_is_the_base_of_another_task(tuned, reviews, tmp_path):
    base = tuned("tag").output
    assert alberti.fit(reviews, tmp_path / "m", base=base, **tiny.QUICK).scores["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        ("regress", "tag", "data for the task tag"),
        ("multilabel", "qa", "data for the task qa"),
        ("tag", "regress", "does not hold tagged text"),
        ("qa", "multilabel", "does not hold questions about passages"),
        ("choice", "qa", "does not hold multiple-choice questions"),
        ("regress", "multilabel", "is a set, which regress cannot learn"),
    ],
)
def test_a_file_of_the_wrong_task_is_refused(cli, tuned, tmp_path, model, data, cause):
    path = toy.write_jsonl(tmp_path / "data.jsonl", toy.rows(data, 30))
    outcome = cli("evaluate", tuned(model).output, path)
    assert outcome.code == 2
    assert cause in outcome.stderr
    first_bad_row = 6 if "is a set" in cause else 1
    assert f"data.jsonl, row {first_bad_row}" in outcome.stderr


def test_a_label_that_the_model_never_saw_names_its_row(tuned):
    rows = [*toy.rows("multilabel", 3), {"text": "good", "labels": ["good", "odd"]}]
    with pytest.raises(alberti.DataError, match=r"row 4: the model never saw the label 'odd'"):
        alberti.evaluate(tuned("multilabel").output, rows)
    rows = [{"text": "in rome", "entities": [[3, 7, "city"]]}]
    with pytest.raises(alberti.DataError, match=r"row 1: the model never saw the label 'city'"):
        alberti.evaluate(tuned("tag").output, rows)


def test_inputs_on_the_command_line(cli, tuned):
    answer = cli("predict", tuned("qa").output, "-t", "where?", "--context", "a mary in New York")
    assert answer.json | {"score": 1} == {"answer": "New York", "start": 10, "end": 18, "score": 1}
    options = ["--option", "dull", "--option", "good", "--context", "the story"]
    assert cli("predict", tuned("choice").output, "-t", "a _ film", *options).json["index"] == 1
    assert "options" in cli("predict", tuned("choice").output, "-t", "a _ film").stderr
    assert (
        "does not apply"
        in cli("predict", tuned("tag").output, "-t", "a", "--pooling", "mean").stderr
    )


@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "mask", "embed"])
def test_empty_text_gets_an_answer(tuned, task):
    [answer] = alberti.load(tuned(task).output).predict([("", "") if task == "qa" else ""])
    assert next(iter(answer.to_dict())) == TASKS[task][2][0]


def test_a_choice_needs_no_passage_and_a_blank_row_gets_no_choice(tuned):
    rows = [{"question": "a film", "options": ["bad", "good"]}, {"question": "", "options": []}]
    first, second = alberti.predict(tuned("choice").output, rows)
    assert (first.text, second.index) == (rows[0]["options"][first.index], None)


def test_one_value_is_nothing_to_learn(base, tmp_path):
    with pytest.raises(alberti.DataError, match="only one label"):
        alberti.fit([(text, 2.5) for text, _ in tiny.reviews(30)], tmp_path / "m", base=base)


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chinese")
    shutil.copy(support.shared("data/zh/vocab.txt"), folder)
    words = Tokenizer.from_folder(folder)
    return tiny.save(folder / "base", words=words, activation="relu", max_positions=128)


def chinese_rows(task):
    folder = support.shared("data/zh")
    if task == "qa":
        return json.loads((folder / "cmrc2018_trial.json").read_bytes())["data"][:12]
    lines = (folder / "lcqmc/dev.txt").read_text(encoding="utf-8").splitlines()[:80]
    pairs = [line.split("\t") for line in lines]
    made = {
        "mask": lambda a, b, y: {"text": a},
        "multilabel": lambda a, b, y: {"文本": a, "标签": [c for c in "什么吗" if c in a]},
        "tag": lambda a, b, y: {"tokens": list(a), "tags": ["B-问", "I-问", *"O" * (len(a) - 2)]},
        "choice": lambda a, b, y: {"question": a, "options": [b, b[::-1]], "answer": int(y)},
    }
    return [made.get(task, lambda *row: row)(*pair) for pair in pairs]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", *TASKS])
def test_every_task_runs_in_chinese(chinese, tmp_path, task):
    rows = chinese_rows(task)
    options = {**tiny.QUICK, "max_steps": 3, "lr": 1e-3, "batch_size": 4, "task": task}
    result = alberti.fit(rows, tmp_path / "m", base=chinese, **options)
    alberti.quantize(tmp_path / "m", rows, tmp_path / "int8", min_agreement=0)
    assert result.metric in alberti.evaluate(tmp_path / "int8", rows)
    model = alberti.load(tmp_path / "int8")
    with model.task.open(rows, alberti.data.ReadOptions()) as inputs:
        answered = list(model.rows([example for example, _ in inputs]))
    ids = [i for row in answered for tokens in row.item.sequences for i in tokens.ids]
    assert ids.count(checkpoint.read(chinese).tokenizer.unknown) < len(ids) / 50
    if task == "qa":
        for row, answer in zip(answered, model.predict([r.example for r in answered]), strict=True):
            assert answer.answer == row.example.pair[answer.start : answer.end] != ""


def test_chinese_text_stops_an_english_base(cli, base, classifier, tmp_path):
    data = support.shared("data/zh/chnsenticorp/dev.tsv")
    outcome = cli("fit", data, "-o", tmp_path / "m", "--base", base)
    assert outcome.code == 2
    assert "voidful/albert_chinese_base" in outcome.stderr
    assert "unknown to the model" in cli("predict", classifier, "-t", "这家酒店很好").stderr


def test_long_documents_are_read_to_the_end(tuned, base, tmp_path):
    chance = random.Random(0)
    for number in range(160):
        label = ("good", "bad")[number % 2]
        (tmp_path / "news" / label).mkdir(parents=True, exist_ok=True)
        text = " ".join([*chance.choices(tiny.FILLER, k=20), label])
        (tmp_path / "news" / label / f"{number}.txt").write_text(text)
    result = alberti.fit(tmp_path / "news", tmp_path / "m", base=base, max_length=16, **tiny.QUICK)
    assert result.scores["accuracy"] == 1
    assert alberti.evaluate(result.output, tmp_path / "news")["windowed"] == 160
    cut = alberti.evaluate(result.output, tmp_path / "news", truncate=True)
    assert cut["truncated"] == 160
    assert cut["accuracy"] < 0.7
