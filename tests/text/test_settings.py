"""The settings beside a vocabulary, and vocabularies of other kinds, against transformers."""

import io
import json

import pytest
import sentencepiece
import tiny
import tokenizers
import transformers
from families import byte_level, edit_json, unigram, wordpiece

from alberti import ModelError
from alberti.text import Tokenizer

CASED = [*tiny.VOCABULARY, "Paris", "John", "Mary", "New", "York", "café"]
TEXTS = ["John lives in Paris, a café.", "the covid19 [E1]story", " two  spaces 好"]


def assert_same_tokens(folder, kind=transformers.AutoTokenizer):
    ours, theirs = Tokenizer.from_folder(folder), kind.from_pretrained(folder)
    for text in TEXTS:
        assert ours.join(*ours.encode([text, "who"])).ids == theirs(text, "who").input_ids
    return ours


@pytest.mark.parametrize("saved_lower", [True, False])
@pytest.mark.parametrize(
    "change", [{"do_lower_case": True}, {"do_lower_case": False}, {"strip_accents": False}]
)
def test_settings_win_over_tokenizer_json(tmp_path, saved_lower, change):
    wordpiece(CASED, do_lower_case=saved_lower).save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", **change)
    assert_same_tokens(tmp_path)


def test_the_generic_class_takes_tokenizer_json_as_it_is(tmp_path):
    wordpiece(CASED, do_lower_case=False).save_pretrained(tmp_path)
    changes = {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"}
    edit_json(tmp_path / "tokenizer_config.json", **changes)
    assert assert_same_tokens(tmp_path).encode(["Paris"]) == [[CASED.index("Paris")]]


def test_added_tokens_beside_a_plain_vocabulary(tmp_path):
    size = len(tiny.VOCABULARY)
    (tmp_path / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    edit_json(tmp_path / "added_tokens.json", covid19=size, **{"[E1]": size + 1})
    edit_json(tmp_path / "special_tokens_map.json", additional_special_tokens=["[E1]"])
    ours = assert_same_tokens(tmp_path, transformers.BertTokenizer)
    assert ours.encode(["COVID19 [E1]"]) == [[size, size + 1]]
    edit_json(tmp_path / "added_tokens.json", covid19=size + 7)
    with pytest.raises(ModelError, match="added token"):
        Tokenizer.from_folder(tmp_path)


def test_a_cased_vocabulary_keeps_its_case_unless_a_setting_says_otherwise(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(CASED))
    assert Tokenizer.from_folder(tmp_path).encode(["Paris"]) == [[CASED.index("Paris")]]
    edit_json(tmp_path / "tokenizer_config.json", do_lower_case=True)
    assert_same_tokens(tmp_path, transformers.BertTokenizer)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tokenizer_class", "BertJapaneseTokenizer"),
        ("do_basic_tokenize", False),
        ("never_split", ["a.b"]),
        ("split_special_tokens", True),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(tmp_path, name, value):
    (tmp_path / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    edit_json(tmp_path / "tokenizer_config.json", **{name: value})
    with pytest.raises(ModelError, match=name):
        Tokenizer.from_folder(tmp_path)


def test_a_template_of_another_shape_is_refused(tmp_path):
    backend = wordpiece().backend_tokenizer
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "$A [SEP] [CLS]", "$A [SEP] $B [SEP] [CLS]", [("[CLS]", 2), ("[SEP]", 3)]
    )
    backend.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(ModelError, match="post_processor"):
        Tokenizer.from_folder(tmp_path)


@pytest.mark.parametrize("prefixed", [False, True])
@pytest.mark.parametrize("form", ["tokenizer.json", "vocab.json"])
def test_byte_level_tokens_and_their_offsets(tmp_path, form, prefixed):
    theirs = byte_level()
    theirs.save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", add_prefix_space=prefixed)
    if form == "vocab.json":
        theirs.backend_tokenizer.model.save(str(tmp_path))
        (tmp_path / "tokenizer.json").unlink()
    ours = assert_same_tokens(tmp_path)
    for text in ("good  café 好\n🙂 film", "好 good", " good"):
        [pieces] = ours.pieces([text])
        covered = [text[start:end] for start, end in dict.fromkeys(pieces.offsets) if start < end]
        assert "".join(covered) == "".join(text.split())


def test_the_sentencepiece_file_of_xlm_r(tmp_path):
    model = io.BytesIO()
    lines = iter([text for text, _ in tiny.reviews(60)] + TEXTS)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, vocab_size=50, minloglevel=2
    )
    (tmp_path / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    assert_same_tokens(tmp_path, transformers.XLMRobertaTokenizer)


@pytest.mark.parametrize("make", [byte_level, unigram])
def test_a_saved_tokenizer_is_the_same_here_and_in_transformers(tmp_path, make):
    make().save_pretrained(tmp_path)
    ours = assert_same_tokens(tmp_path).with_plain_typography()
    ours.save(tmp_path, max_length=64)
    assert assert_same_tokens(tmp_path) == ours
    assert json.loads((tmp_path / "tokenizer_config.json").read_text())["pad_token"] == "<pad>"
