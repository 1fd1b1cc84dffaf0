"""A toy data set for each task, as rows like a user's, which a tiny model learns in seconds."""

import json
import random

from tiny import BAD, FILLER, GOOD, sentence

PLACES, PEOPLE = ["paris", "New York"], ["John", "mary"]


def regress(chance):
    count = chance.randint(0, 3)
    words = [*chance.choices(GOOD, k=count), *chance.choices(BAD, k=3 - count)]
    return {"text": sentence(chance, *words), "price": 1000.5 + 250 * count}


def multilabel(chance):
    chosen = [word for word in ("good", "paris") if chance.random() < 0.4]
    return {"text": sentence(chance, *chosen), "labels": chosen + ["both"] * (len(chosen) == 2)}


def tag(chance):
    kinds = {chance.choice(PLACES): "place", chance.choice(PEOPLE): "person"}
    text = sentence(chance, *kinds)
    spans = [(text.index(name), text.index(name) + len(name), kinds[name]) for name in kinds]
    keys = ("start", "end", "label")
    return {"text": text, "entities": [dict(zip(keys, span, strict=True)) for span in spans]}


def qa(chance):
    place = chance.choice([*PLACES, ""])
    return {"question": "where?", "context": sentence(chance, "mary", place), "answer": place}


def choice(chance):
    options = chance.sample(BAD + FILLER, chance.randint(1, 3))
    index = chance.randint(0, len(options))
    options.insert(index, chance.choice(GOOD))
    return {
        "context": sentence(chance),
        "question": "a _ film",
        "options": options,
        "answer": index,
    }


def mask(chance):
    return {
        "text": chance.choice(["john lives in paris", "the plot is dull"])
        + " ." * chance.randint(0, 40)
    }


def embed(chance):
    first, second = chance.choices(["good", "bad"], k=2)
    texts = {"sentence1": sentence(chance, first), "sentence2": sentence(chance, second)}
    return texts | {"score": float(first == second)}


def rows(task, count, seed=0):
    chance = random.Random(seed)
    return [globals()[task](chance) for _ in range(count)]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
