from pathlib import Path

import pytest

from alberti.data import read_labelled
from alberti.data.formats.streams import HEAD

WESTERN = [("„Groß“ – café à 5 €", "très bien"), ("¿Qué? ¡Ótimo, não!".replace(",", ""), "mal")]
SIMPLIFIED = [("这家酒店很好，服务周到", "好评"), ("房间太小了", "差评")]
TRADITIONAL = [("這家飯店很好，服務周到", "好評"), ("房間太小了", "差評")]
FILLER = b"an ordinary line of plain text that is there to take up some room,pos\n"


def table(rows):
    return "text,label\r\n" + "".join(f"{text},{label}\r\n" for text, label in rows)


@pytest.mark.parametrize(
    ("encoding", "rows", "assumed"),
    [
        ("utf-8-sig", WESTERN, False),
        ("utf-16", SIMPLIFIED, False),
        ("utf-32", SIMPLIFIED, False),
        ("utf-16-le", SIMPLIFIED, True),
        ("utf-16-be", WESTERN, True),
        ("windows-1252", WESTERN, True),
        ("gb18030", SIMPLIFIED, True),
        ("gb18030", TRADITIONAL, True),
        ("big5", TRADITIONAL, True),
    ],
)
def test_encodings_are_found_and_guesses_told(read, caplog, encoding, rows, assumed):
    assert read(table(rows).encode(encoding)) == rows
    assert (f"{encoding} was assumed" in caplog.text) == assumed


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp932", "配送"), ("cp949", "배송"), ("cp1251", "доставка"), ("cp1250", "dostawa")],
)
def test_what_excel_saves_abroad(encoding, label):
    path = Path(__file__).parent / "cases" / "reports" / f"excel-{encoding}.csv"
    examples = read_labelled(path).examples
    assert (examples[0].label, len({example.label for example in examples})) == (label, 3)
    assert all(example.text in path.read_text(encoding) for example in examples)


@pytest.mark.parametrize("text", ["I got a €1 fee", "an extra £1", "itâ€™s", "cut\0", "caf\ufffd"])
def test_valid_utf8_is_never_taken_for_another_encoding(read, caplog, text):
    assert read(table([(text, "pos")])) == [(text, "pos")]
    assert not caplog.text


def test_a_stray_byte_is_settled_by_the_option(read, caplog):
    content = "text,label\nit’s a café,pos\n".encode() + b"caf\xe9,neg\n"
    read(content)
    assert "windows-1252 was assumed" in caplog.text
    assert read(content, encoding="utf-8") == [("it’s a café", "pos"), ("caf\ufffd", "neg")]
    assert "row 3: replaced bytes" in caplog.text


def test_bytes_that_fit_no_encoding_are_damaged_utf8(read, caplog):
    assert read(table([("很好😀 it’s", "a")]).encode() + b"caf\x81,b\n")[0] == ("很好😀 it’s", "a")
    assert "row 3: replaced bytes" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("shift", ["", "a"])
def test_a_sample_may_end_inside_a_character(texts, encoding, shift):
    lines = [shift + "很好", *["这家酒店很好，服务周到。" * 500] * 100]
    assert texts("\n".join(lines).encode(encoding), format="lines") == lines


def test_an_encoding_that_shows_only_late_is_reported(read, caplog):
    content = b"text,label\n" + FILLER * (HEAD // len(FILLER) * 5 // 4) + b"caf\xe9,neg\n"
    assert read(content)[-1] == ("caf\ufffd", "neg")
    assert "name the encoding with --encoding" in caplog.text


def test_half_a_character_never_reaches_a_text(read):
    assert read('{"text": "cut \\ud83d", "label": "a"}\n', "a.jsonl") == [("cut \ufffd", "a")]
    assert read_labelled([("cut \udc80", "a")]).examples[0].text == "cut \ufffd"
