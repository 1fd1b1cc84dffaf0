"""The tokenizer in C against `tokenizers`. It runs by itself, under AddressSanitizer and UBSan."""

import io
import os
import random
import shutil
import struct
import subprocess
import sys
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tiny
import tokenizers
from support import ROOT, hub, shared, unavailable
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers

from alberti.engine.native.sections import write_sections
from alberti.text import Pieces, Tokenizer
from alberti.text.characters import IS_MARK
from alberti.text.composing import ANY_SURROGATE
from alberti.text.symbols import with_tokens

RUNTIME = ROOT / "src/alberti/runtime"
SOURCES = ["tokenizer.c", "characters.c", "vocabulary.c", "sections.c", "status.c"]
SENTENCES = [
    "The film's plot was ``good'', isn't it? 1999, 5€ (or ½)",
    "“Café naïve” – Straße, İstanbul; ΟΔΟΣ οδός…",
    "Tiếng Việt rất đẹp. Привет, мой ёжик!\r\nЙ",
    "这部电影很好，ＡＢＣ。がんばって 한국어 좋아요",
    "यह फ़िल्म अच्छी है ภาษาไทยน้ำ فِيلْمٌ جَيِّد آخر می‌خواهم",
    "good😍film ❤️ 👍🏽 👩‍👧 🇫🇷 ™️ 1️⃣",
]
PARTS = [
    *" ".join(SENTENCES).split(" "),
    *" ".join(SENTENCES),
    *["[MASK]", "[mask]", "[SEP]", "[UNK]", "<mask>", "<s>", "<unk>", "[MA", "##", "a" * 51],
    *["``", "''", "‘’", "`", "'", "▁", "\r\n", "New York", "new", "<e>", "<e>>", "  "] * 2,
    *"\0\x01\t\n\r\x0b\x1c\x7f\x85\xa0\xad\u2028\u3000\u200b\u200c\u200d\ufeff\ufffd\ud83d",
    *"\u0301\u0323\u0344\u064e\u0600\u1161\u11a8\u3099\ufe0f\uff9e\u1b44\U0001d165´ª＇ﷺ",
    *" " * 60,
]
EVERY_CHARACTER = [chr(code) for code in range(sys.maxunicode + 1)]


def wordpiece(folder, settings="{}"):
    letters = sorted(set("".join(SENTENCES) + "\u1112\u1161\u11ab▁") - set(" \r\n😍好Й"))
    more = [mark + letter for letter in letters for mark in ("", "##")]
    tokens = dict.fromkeys([*tiny.VOCABULARY, *more, "##ood", "Caf", "##aaa"])
    (folder / "vocab.txt").write_text("\n".join(tokens), "utf-8")
    (folder / "tokenizer_config.json").write_text(settings)
    return Tokenizer.from_folder(folder)


@cache
def pieces_file(*symbols):
    """A real SentencePiece model, with the usual precompiled map."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, *(text for text, _ in tiny.reviews(50))] * 2),
        model_writer=model,
        vocab_size=200,
        hard_vocab_limit=False,
        control_symbols=symbols,
        minloglevel=2,
        num_threads=1,
    )
    return model.getvalue()


def albert(folder):
    (folder / "spiece.model").write_bytes(pieces_file("[CLS]", "[SEP]", "[MASK]"))
    return Tokenizer.from_folder(folder).with_plain_typography()


def xlm_roberta(folder):
    (folder / "sentencepiece.bpe.model").write_bytes(pieces_file())
    return Tokenizer.from_folder(folder)


def changed(tokenizer, added=(), **parts):
    backend = tokenizers.Tokenizer.from_str(tokenizer.serialised())
    for name, part in parts.items():
        setattr(backend, name, part)
    backend.add_tokens(list(added))
    return Tokenizer(backend)


def as_newly_converted(folder):
    """XLM-R as later versions of transformers save it."""
    tokenizer = xlm_roberta(folder)
    steps = [
        tokenizers.Tokenizer.from_str(tokenizer.serialised()).normalizer,
        normalizers.Strip(left=False),
        normalizers.Replace(Regex(" {2,}"), "▁"),
    ]
    marks = pre_tokenizers.Metaspace()
    return changed(tokenizer, normalizer=normalizers.Sequence(steps), pre_tokenizer=marks)


def chinese(folder):
    shutil.copy(shared("data/zh/vocab.txt"), folder)
    return Tokenizer.from_folder(folder)


def served(name):
    return lambda _: Tokenizer.from_folder(hub(name)).with_plain_typography()


ADDED = ["New York", "é", AddedToken("<e>", lstrip=True, rstrip=True, normalized=False)]
ADDED += [AddedToken("<e>>", normalized=False), AddedToken("film", lstrip=True)]
TINY = {
    "uncased": lambda folder: with_tokens(wordpiece(folder), ["😍"]).with_plain_typography(),
    "cased": lambda folder: wordpiece(folder, '{"do_lower_case": false}'),
    "albert": albert,
    "xlm-r": lambda folder: with_tokens(xlm_roberta(folder), ["🚀"]),
}
VARIANTS = {
    "uncased, added": lambda folder: changed(wordpiece(folder), ADDED),
    "albert, added": lambda folder: changed(albert(folder), ADDED),
    "xlm-r, newer": as_newly_converted,
}
REAL = {
    "MiniLM": served("sentence-transformers/all-MiniLM-L6-v2"),
    "BERT cased": served("dslim/bert-base-NER"),
    "ALBERT": served("albert/albert-base-v2"),
    "multilingual": served("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "Chinese": chinese,
}
MAKERS = TINY | VARIANTS | REAL


class InC:
    """One tokenizer's block, and the program that runs it."""

    def __init__(self, program, folder, tokenizer, *, complete):
        self.tokenizer, self.texts = tokenizer, folder / "texts"
        (folder / "block").write_bytes(write_sections(tokenizer.sections(complete=complete)))
        self.command = [program, folder / "block", str(tokenizer.size), self.texts]

    def output(self, texts, *arguments):
        # As in the binding, a lone surrogate goes in as one byte that is not UTF-8.
        raw = [text if isinstance(text, bytes) else utf8(text) for text in texts]
        self.texts.write_bytes(b"".join(struct.pack("<I", len(text)) + text for text in raw))
        done = subprocess.run([*self.command, *arguments], capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def pieces(self, texts):
        """Each text's pieces, and whether C is certain of them."""
        numbers, at = np.frombuffer(self.output(texts), np.uint32).tolist(), 0
        for _ in texts:
            is_certain, count = numbers[at : at + 2]
            ids, ends = (
                numbers[at + 2 : at + 2 + count],
                numbers[at + 2 + count : at + 2 + 3 * count],
            )
            yield Pieces(ids, list(zip(ends[::2], ends[1::2], strict=True))), bool(is_certain)
            at += 2 + 3 * count

    def compare(self, texts):
        """The texts that C is uncertain of, and those of them that it gets wrong."""
        uncertain, wrong = [], []
        found = zip(texts, self.pieces(texts), self.tokenizer.pieces(texts), strict=True)
        for text, (pieces, is_certain), expected in found:
            if is_certain:
                assert pieces == expected, ascii(text)
            else:
                uncertain.append(text)
                wrong += [text] * (pieces != expected)
        return uncertain, wrong


def utf8(text):
    return ANY_SURROGATE.sub("\udcff", text).encode(errors="surrogateescape")


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    compiler = shutil.which(os.environ.get("CC", "cc")) or unavailable("there is no C compiler")
    program = tmp_path_factory.mktemp("driver") / "driver"
    sources = [RUNTIME / name for name in SOURCES]
    flags = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-iquote", RUNTIME, "-o", program]
    subprocess.run([compiler, *flags, Path(__file__).with_name("driver.c"), *sources], check=True)
    tokenizer_of = cache(lambda name: MAKERS[name](tmp_path_factory.mktemp("tokenizer")))

    @cache
    def make(name, *, complete=True):
        return InC(program, tmp_path_factory.mktemp("block"), tokenizer_of(name), complete=complete)

    return make


def random_texts(count, seed=0):
    chance = random.Random(seed)

    def part():
        return chance.choice(PARTS) if chance.random() < 0.97 else chr(chance.randrange(0x3400))

    return ["".join(part() for _ in range(chance.randrange(12))) for _ in range(count)]


def between_letters(characters):
    words = [f"a{character}b" for character in characters]
    return [" ".join(words[start : start + 64]) for start in range(0, len(words), 64)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uncased", "albert"])
def test_every_code_point_between_letters(in_c, name):
    uncertain, wrong = in_c(name).compare(between_letters(EVERY_CHARACTER))
    assert not wrong
    assert all(any(map(is_mark, text)) for text in uncertain)


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_each_kind_of_character_alone_and_between_letters(in_c, name):
    """The rest are letters that no step changes, or are unassigned or private."""
    characters = [
        each
        for code, each in enumerate(EVERY_CHARACTER)
        if code % 211 == 0
        or unicodedata.category(each) not in ("Lo", "Cn", "Co", "Cs")
        or unicodedata.decomposition(each)
    ]
    uncertain, wrong = in_c(name).compare(characters + between_letters(characters))
    assert not wrong
    assert all(any(map(is_mark, text)) or not text.isprintable() for text in uncertain)


def is_mark(character):
    """Or it has one in it, or is a Korean letter that may join a syllable."""
    parts = unicodedata.normalize("NFKD", character)
    return any(unicodedata.category(part)[0] == "M" or IS_MARK(part) for part in parts)


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
def test_random_text_is_right_whenever_c_is_certain(in_c, name):
    texts = random_texts(3000)
    uncertain, _ = in_c(name, complete=name in TINY).compare(texts)
    # The tables made at load lack most of these scripts, unless the vocabulary has them.
    assert len(texts) - len(uncertain) > (2600 if name in TINY else 900)


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_complete_tables_read_every_script_with_its_accents_joined_or_apart(in_c, name):
    assert in_c(name).compare(SENTENCES) == ([], [])
    _, wrong = in_c(name).compare([unicodedata.normalize("NFD", text) for text in SENTENCES])
    assert not wrong


@pytest.mark.parametrize("name", REAL)
def test_the_tables_made_at_load_cover_real_text(in_c, name):
    path = "data/zh/chnsenticorp/dev.tsv" if name == "Chinese" else "data/banking77/test.csv"
    texts = shared(path).read_text(encoding="utf-8").split("\n")[:500]
    uncertain, _ = in_c(name, complete=False).compare(texts)
    assert len(uncertain) <= 10


def test_a_character_outside_the_tables_is_reported(in_c):
    uncertain, _ = in_c("uncased", complete=False).compare(["good", "good Ա", "GOOD É"])
    assert uncertain == ["good Ա"]


def test_the_same_tokenizer_gives_the_same_bytes(tmp_path):
    first, second = (write_sections(wordpiece(tmp_path).sections()) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    "change",
    [
        {"model": models.BPE({word: i for i, word in enumerate(tiny.VOCABULARY)}, [])},
        {"normalizer": normalizers.NFC()},
        {"normalizer": normalizers.Replace(Regex("[a][b]"), "c")},
        {"normalizer": normalizers.Replace(Regex("[0]"), "1")},
        {"pre_tokenizer": pre_tokenizers.Whitespace()},
        {"pre_tokenizer": pre_tokenizers.Split(Regex("[ab]"), "isolated")},
        {"added": [AddedToken("film", single_word=True)]},
        {"added": ["Film", "FILM"]},
    ],
)
def test_what_c_cannot_follow_stays_with_the_library(change):
    assert changed(tiny.tokenizer(), **change).sections() is None


@pytest.mark.parametrize("name", ["cased", "albert"])
def test_each_byte_that_is_not_utf8_is_a_replacement_character(in_c, name):
    faults = [
        b"\x80",
        b"\xc0\x80",
        b"\xe2\x82",
        b"\xed\xa0\xbd",
        b"\xf4\x90\x80\x80",
        b"\xf0\x9f\x98",
    ]
    texts = [b"good " + fault + end for fault in faults for end in (b"", b" \0film")]
    read = [text.decode(errors="surrogateescape") for text in texts]
    assert [pieces for pieces, _ in in_c(name).pieces(texts)] == in_c(name).tokenizer.pieces(read)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uncased", "albert"])
def test_long_runs_of_anything_end(in_c, name):
    """At these lengths, a step that took quadratic time would take hours."""
    runs = ["a", " ", "[MA", "[MASK]", "'", "\u0301", "好", "ﷺ" + "\0" * 20]
    texts = [run * (500_000 // len(run)) for run in runs]
    assert len(in_c(name).output(texts)) > 8 * len(texts)


@pytest.mark.slow
def test_a_text_of_ten_megabytes(in_c):
    [ids] = in_c("uncased").tokenizer.encode(["good film "])
    numbers = np.frombuffer(in_c("uncased").output(["good film " * 10**6]), np.uint32)
    assert numbers[1] == 2 * 10**6
    assert (numbers[2 : 2 + numbers[1]].reshape(-1, 2) == ids).all()
    assert numbers[-1] == 10**7 - 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uncased, added", "albert", "xlm-r, newer"])
def test_damaged_tables_damaged_text_and_failed_allocations_do_no_harm(in_c, name):
    rounds = 1000
    output = in_c(name, complete=name in TINY).output(random_texts(3000), str(rounds))
    loaded, refusals = map(int, output.split())
    assert rounds / 4 < loaded < rounds * 0.9
    assert refusals > rounds / 10
