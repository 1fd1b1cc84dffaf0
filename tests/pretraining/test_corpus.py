import gzip
import json
import random
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
import support
import tiny

from alberti import DataError
from alberti.corpus.documents import corpus_files, documents
from alberti.corpus.masking import Masker
from alberti.corpus.pairs import Pairs
from alberti.corpus.sentences import sentences
from alberti.corpus.store import open_store
from alberti.corpus.vocabulary import train_tokenizer
from alberti.data import ReadOptions
from alberti.text import Tokenizer

DOCUMENTS = [["One fine day. It rained.", "A well-known end."], ["Another story."]]
PLAIN = "One fine day. It rained.\nA well-known end.\n\n\nAnother story.\n"
FORMS = {
    "a.txt": PLAIN.encode(),
    "a.txt.gz": gzip.compress(PLAIN.replace("\n", "\r\n").encode("utf-16")),
    "wiki.raw": b" \n = One = \n \n One fine day. It rained. \n"
    b" \n = = EncodedRows = = \n \n A well @-@ known end. \n = Two = \n Another story. \n",
    "wiki_00": "".join(
        json.dumps({"id": "7", "text": "\n".join(d)}) + "\n" for d in DOCUMENTS
    ).encode(),
}


def read(*paths):
    return list(documents(corpus_files(paths), ReadOptions()))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_documents(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read(tmp_path / name) == read(tmp_path) == DOCUMENTS


@pytest.mark.parametrize(
    "wanted",
    [
        ["Dr. Smith paid $3.50 in the U.S. on Friday.", '"Why?" he asked.', "J. Doe left!", "Fine"],
        ["it is fine .", "so is this ."],
        ["他说：“好。”", "我们走吧！", "真的？"],
    ],
)
def test_sentences(wanted):
    assert sentences(("" if "他" in wanted[0] else " ").join(wanted)) == wanted


def test_case_and_accents_are_kept_apart_and_saved(tmp_path):
    text = [[f"Blåbær på Ås {n}. हिन्दी किताब"] for n in range(50)]

    english = [[f"The blue berries of the {n} farms are ripe again"] for n in range(400)]

    def pieces(text, **choices):
        train_tokenizer(text, 80, exact=False, **choices).save(tmp_path, max_length=64)
        words = Tokenizer.from_folder(tmp_path)
        return "".join(map(words.token, words.encode(["Ås किताब"])[0]))

    assert pieces(text, keep_case=False, keep_accents=False) == "▁ås▁किताब"
    assert pieces(english + text[:15], keep_case=False, keep_accents=True) == "▁ås▁किताब"
    assert pieces(english + text[:15], keep_case=True, keep_accents=False) == "▁As▁कतब"
    with pytest.raises(DataError, match="supports a vocabulary of"):
        train_tokenizer(text, 5000, exact=True, keep_case=False, keep_accents=False)


def test_chinese_gets_wordpiece():
    text = read(support.shared("data/zh/wikipedia_paragraphs.txt"))[:100]
    words = train_tokenizer(text, 2000, exact=False, keep_case=False, keep_accents=False)
    assert [*map(words.token, words.encode(["中国的人"])[0])] == [*"中国的人"]


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """A store whose every sentence says which document it is from, and where in it."""
    text = [[f"{d // 10} {d % 10} {s} ." for s in range(2 + d % 8)] for d in range(100)]
    return open_store(tmp_path_factory.mktemp("cache"), "key", text, tiny.tokenizer())


def places(ids):
    digits = [tiny.tokenizer().token(i) for i in ids]
    return [(digits[n] + digits[n + 1], int(digits[n + 2])) for n in range(0, len(digits), 4)]


@pytest.mark.parametrize("kind", ["sop", "nsp"])
def test_labels_are_balanced_and_mean_what_they_should(numbered, kind, monkeypatch):
    monkeypatch.setattr("alberti.corpus.pairs.SHORT_SHARE", 0)
    pairs, chance, labels = Pairs(numbered.train, 27), random.Random(0), []
    for number in range(1000):
        first, second, label = pairs.draw(number % pairs.count, kind, chance)
        a, b = places(first), places(second)
        labels.append(label)
        assert len(first) + len(second) <= 24
        if label and kind == "nsp":
            assert a[0][0] != b[0][0]
        else:
            whole = b + a if label else a + b
            assert whole == [(whole[0][0], whole[0][1] + n) for n in range(len(whole))]
    assert np.mean(labels) == pytest.approx(0.5, abs=0.05)


def test_held_out_documents_are_not_trained_on_and_a_store_is_made_once(numbered, tmp_path):
    train, valid = (
        {d for d, _ in places(s.tokens.tolist())} for s in (numbered.train, numbered.valid)
    )
    assert (len(train | valid), train & valid) == (100, set())
    assert 1 <= len(valid) < 15
    store = open_store(tmp_path, "key", [["a film."], ["the plot."]], tiny.tokenizer())
    assert open_store(tmp_path, "key", None, tiny.tokenizer()).key == store.key
    about = tmp_path / store.key / "store.json"
    about.write_text(about.read_text().replace('"format": 1', '"format": 9'))
    with pytest.raises(DataError, match="format version 9"):
        open_store(tmp_path, "key", None, tiny.tokenizer())


@pytest.mark.parametrize("name", ["albert/albert-base-v2", "google-bert/bert-base-uncased"])
@pytest.mark.parametrize("length", [24, 500])
def test_masks_have_the_papers_distributions(name, length):
    words = Tokenizer.from_folder(support.hub(name))
    [text] = words.encode([support.shared("data/corpus/wikipedia/part0.txt").read_text()[:250_000]])
    masker, chance = Masker(words), random.Random(0)
    fates, spans, total = Counter(), Counter(), 0
    for start in range(0, len(text) - length, length):
        part = text[start : start + length]
        ids = words.join(part[: length // 2], part[length // 2 :]).ids
        shown, chosen, hidden = masker(ids, chance)
        assert hidden == [ids[place] for place in chosen]
        assert not {words.cls, words.sep, words.unknown} & {*hidden, *(shown[p] for p in chosen)}
        total += length
        fates.update("mask" if shown[p] == words.mask else shown[p] == ids[p] for p in chosen)
        pieces = [words.token(i) for i in ids]
        inner = [p[:2] == "##" if "bert/bert" in name else p[0] not in "▁[<" for p in pieces]
        for place in range(2, len(ids)):
            if inner[place] and pieces[place - 1][0] not in "[<":
                assert (place in chosen) == (place - 1 in chosen)
        runs = groupby(range(len(ids)), set(chosen).__contains__)
        spans.update(sum(not inner[p] for p in run) for masked, run in runs if masked)
    assert fates.total() / total == pytest.approx(0.15, abs=0.004)
    shares = [fates[fate] / fates.total() for fate in ("mask", True, False)]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.015)
    if length == 500:  # spans that happen to touch count as one here, so only the ratios are near
        drawn = np.array([spans[1], spans[2], spans[3]])
        assert drawn / drawn.sum() == pytest.approx([6 / 11, 3 / 11, 2 / 11], abs=0.035)
