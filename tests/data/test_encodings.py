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


def test_another_alphabet_is_never_misread_in_silence(read, caplog):
    rows = [("Очень хороший фильм", "да"), ("Слишком длинный и скучный", "нет")]
    content = table(rows).encode("cp1251")
    read(content)
    assert "name the encoding with --encoding" in caplog.text
    assert read(content, encoding="cp1251") == rows


@pytest.mark.parametrize("text", ["I got a €1 fee", "an extra £1", "itâ€™s", "cut\0"])
def test_valid_utf8_is_never_taken_for_another_encoding(read, caplog, text):
    assert read(table([(text, "pos")])) == [(text, "pos")]
    assert not caplog.text


@pytest.mark.parametrize("labels", ["好差", ("正面", "负面"), ("投诉", "咨询")])
def test_chinese_labels_on_english_texts(read, labels):
    rows = [(f"the parcel came on day {n}", labels[n % 2]) for n in range(40)]
    assert read(table(rows).encode("gbk")) == rows


def test_a_stray_byte_spoils_nothing_else(read, caplog):
    content = table(SIMPLIFIED).encode() + b"caf\xe9 " + "很好,pos\n".encode()
    assert read(content) == [*SIMPLIFIED, ("caf\ufffd 很好", "pos")]
    assert "row 4: replaced bytes" in caplog.text


def test_a_stray_byte_does_not_turn_utf8_into_another_encoding(read):
    rows = read("text,label\nit’s a café,pos\n".encode() + FILLER * 20 + b"caf\xe9,neg\n")
    assert (rows[0], rows[-1]) == (("it’s a café", "pos"), ("caf\ufffd", "neg"))


def test_a_stray_byte_beside_the_first_accent_is_settled_by_the_option(read, caplog):
    content = "text,label\nit’s a café,pos\n".encode() + b"caf\xe9,neg\n"
    read(content)
    assert "windows-1252 was assumed" in caplog.text
    assert read(content, encoding="utf-8") == [("it’s a café", "pos"), ("caf\ufffd", "neg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("shift", ["", "a"])
def test_a_sample_may_end_inside_a_character(texts, encoding, shift):
    lines = [shift + "很好", *["这家酒店很好，服务周到。" * 500] * 100]
    assert texts("\n".join(lines).encode(encoding), format="lines") == lines


def test_an_encoding_that_shows_only_late(save):
    filler = FILLER * (2 * HEAD // len(FILLER))
    dataset = read_labelled(save(b"text,label\n" + filler + "房间太小了,neg\n".encode("gb18030")))
    assert (dataset.examples[-1].text, dataset.encoding) == ("房间太小了", "gb18030")


def test_half_a_character_never_reaches_a_text(read):
    assert read('{"text": "cut \\ud83d", "label": "a"}\n', "a.jsonl") == [("cut \ufffd", "a")]
    assert read_labelled([("cut \udc80", "a")]).examples[0].text == "cut \ufffd"
