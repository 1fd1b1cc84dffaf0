import shutil

import pytest
import tiny
from support import hub, shared

import alberti
from alberti import checkpoint
from alberti.data import Example
from alberti.tasks.coverage import ENGLISH_WORDS, MULTILINGUAL, language_note
from alberti.text import Tokenizer

DUTCH = "de lamp kwam met een barst erin aan"
FOREIGN = [DUTCH, "die Lampe kam mit einem Riss an", "lampu ini datang dalam keadaan retak"]


@pytest.mark.parametrize(
    ("name", "is_english"),
    [
        ("albert/albert-base-v2", True),
        ("sentence-transformers/all-MiniLM-L6-v2", True),
        (MULTILINGUAL, False),
    ],
)
def test_only_other_languages_on_an_english_base_get_a_note(name, is_english):
    words = Tokenizer.from_folder(checkpoint.locate(hub(name)))
    assert [bool(language_note([Example(text)], words)) for text in FOREIGN] == [is_english] * 3
    assert not language_note([Example("the lamp came with a crack in it")], words)


def test_a_chinese_vocabulary_with_english_words_is_not_english(tmp_path):
    shutil.copy(shared("data/zh/vocab.txt"), tmp_path)
    assert not language_note([Example("房间很干净")], Tokenizer.from_folder(tmp_path))


def test_inspect_and_fit_give_it(tmp_path):
    vocabulary = dict.fromkeys([*tiny.VOCABULARY, *sorted(ENGLISH_WORDS)])
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    base = tiny.save(tmp_path / "base", words=Tokenizer.from_folder(tmp_path))
    rows = [(f"{DUTCH} {row}", "ab"[row % 2]) for row in range(30)]
    fitted = alberti.fit(rows, tmp_path / "model", base=base, **tiny.QUICK | {"max_steps": 2})
    for warnings in (fitted.warnings, alberti.inspect(rows, base=base)["warnings"]):
        assert any("does not look like English" in warning for warning in warnings)
