import shutil

import pytest
import tiny
import transformers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from support import hub, shared

from alberti.text import Tokenizer, batch_by_tokens, fit_pair, window_starts

BASE = "albert/albert-base-v2"
TABLE = {
    "Hello World": [10975, 126],
    "Café naïve": [6241, 16288],
    "on may 1, 1999, he": [27, 123, 137, 15, 1247, 15, 24],
    "The capital is [MASK].": [14, 1057, 25, 4, 9],
    "“hi” it’s": [13, 1, 1822, 1, 32, 1, 18],
    "John , ( Paris )": [239, 13, 15, 13, 5, 1162, 13, 6],
}


@pytest.fixture(scope="module", params=["tokenizer.json", "spiece.model"])
def english(request, tmp_path_factory):
    hub(BASE)
    folder = tmp_path_factory.mktemp("english")
    shutil.copy(hf_hub_download(BASE, request.param), folder)
    return Tokenizer.from_folder(folder)


def column(name, number):
    lines = shared(name).read_text(encoding="utf-8").split("\n")[1:400]
    return [line.split("\t")[number] for line in lines]


@pytest.mark.parametrize(("text", "ids"), TABLE.items())
def test_the_known_traps(english, text, ids):
    assert english.encode([text]) == [ids]


def test_real_text_gets_the_tokens_of_transformers(english):
    texts = column("data/rte/train.tsv", 1)
    theirs = transformers.AutoTokenizer.from_pretrained(hub(BASE))
    assert english.encode(texts) == theirs(texts, add_special_tokens=False).input_ids


def test_a_saved_tokenizer_folds_typography_in_transformers_too(english, tmp_path):
    english.with_plain_typography().save(tmp_path, max_length=512)
    ours = Tokenizer.from_folder(tmp_path)
    assert ours.encode(["“hi” it’s — so"]) == english.encode(['"hi" it\'s - so'])
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for text in TABLE:
        tokens, found = ours.join(*ours.encode([text, "it’s"])), theirs(text, "it’s")
        assert (found.input_ids, found.token_type_ids.count(0)) == (tokens.ids, tokens.second)


def test_a_chinese_vocabulary_alone(tmp_path):
    shutil.copy(shared("data/zh/vocab.txt"), tmp_path)
    ours, texts = Tokenizer.from_folder(tmp_path), column("data/zh/chnsenticorp/dev.tsv", 1)
    theirs = transformers.BertTokenizer.from_pretrained(tmp_path)
    assert (ours.cls, ours.sep, ours.size) == (101, 102, 21_128)
    assert ours.encode(texts) == theirs(texts, add_special_tokens=False).input_ids


def test_half_an_emoji_keeps_the_offsets():
    [pieces] = tiny.tokenizer().pieces(["good \ud83d film"])
    assert pieces.offsets[-1] == (7, 11)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 3000), st.integers(1, 600), st.integers(1, 600))
def test_windows_cover_the_text(length, room, stride):
    starts = window_starts(length, room, stride)
    assert {i for start in starts for i in range(start, start + room)} >= set(range(length))
    assert starts[-1] == max(0, length - room)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 60), st.integers(0, 60), st.integers(2, 80))
def test_a_pair_loses_tokens_from_its_longer_text(first, second, room):
    wanted = [first, second]
    while sum(wanted) > room:
        wanted[wanted[1] >= wanted[0]] -= 1
    assert sorted(fit_pair(first, second, room)) == sorted(wanted)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 90)), st.integers(1, 200))
def test_batches_hold_every_row_once_within_the_budget(sizes, budget):
    batches = list(batch_by_tokens(range(len(sizes)), sizes, budget))
    assert sorted(i for batch in batches for i in batch) == list(range(len(sizes)))
    assert all(len(batch) == 1 or sum(sizes[i] for i in batch) <= budget for batch in batches)
