import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, models, normalizers, pre_tokenizers

from alberti.text import Tokenizer
from alberti.text.ascii_words import ascii_words

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [*"abAB1.#'[]_e", "##a", "##b", "##B", "##1", "ab", "##ab", "abababa", "mask"]
PARTS = [*WORDS, *SPECIAL, *" \t\n\x00\x7f~c-é中“", " ", "[mask]", "a b", "A B"]


def bert(*, lowercase=True, added=()):
    vocabulary = {word: number for number, word in enumerate([*SPECIAL, *WORDS])}
    backend = tokenizers.Tokenizer(models.WordPiece(vocabulary, max_input_chars_per_word=6))
    backend.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.add_special_tokens(SPECIAL)
    backend.add_tokens(list(added))
    return backend


@pytest.mark.parametrize("options", [{}, {"lowercase": False}, {"added": ["a b"]}, {"added": "é"}])
@settings(max_examples=150, derandomize=True, deadline=None)
@given(texts=st.lists(st.lists(st.sampled_from(PARTS), max_size=5).map("".join), max_size=6))
def test_the_ids_are_the_librarys(options, texts):
    expected = [found.ids for found in bert(**options).encode_batch(texts)]
    assert Tokenizer(bert(**options)).encode(texts) == expected


@pytest.mark.parametrize(("marks", "applies"), [("[“”]", True), ("[“a]", False), ("[^“]", False)])
def test_it_applies_only_where_other_steps_spare_ascii(marks, applies):
    backend = bert()
    folding = normalizers.Replace(Regex(marks), "'")
    backend.normalizer = normalizers.Sequence([folding, backend.normalizer])
    assert (ascii_words(backend) is not None) == applies
