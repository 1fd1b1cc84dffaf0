import numpy as np
import pytest
import support
import tiny
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import alberti
from alberti.data import Example
from alberti.tasks.classify import Classify
from alberti.tasks.multilabel import MultiLabel
from alberti.text import Tokenizer
from alberti.training import bag_of_words
from alberti.training.linear import LinearTargets

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def logits(train, texts, task, words=None, **options):
    words = words or tiny.tokenizer()
    examples = [Example(text, label=str(label)) for text, label in train]
    items = task.encode(examples, words)
    targets = LinearTargets.of(task.loss_kind, task.targets(examples, items), len(task.labels))
    model = bag_of_words.fit_bag_of_words(items, targets, words, vocab_size=words.size, **options)
    return model.logits(task.encode([*map(Example, texts)], words))


def predict(train, texts, classes=2, **options):
    task = Classify(labels=tuple(map(str, range(classes))))
    return logits(train, texts, task, **options).argmax(1).tolist()


def test_words_decide_whatever_their_case():
    train = {"a fine film": 1, "fine cast": 1, "a dull film": 0, "dull cast": 0}
    assert predict(train.items(), ["FINE, very", "quite dull!"]) == [1, 0]


def test_word_order_counts():
    train = {"john and mary": 0, "mary and john": 1}
    assert predict(train.items(), ["the john and the", "the mary and the"]) == [0, 1]


def test_chinese_needs_no_spaces():
    words = Tokenizer.from_folder(support.shared("data/zh"))
    train = {"我在上海": 0, "我在海上": 1}
    assert predict(train.items(), ["上海很大", "wifi海上很慢"], words=words) == [0, 1]


def test_a_text_with_no_known_word_gets_the_commonest_class():
    train = {"bad": 0, "good": 1, "fine": 1, "great": 1}
    assert predict(train.items(), ["", "paris"]) == [1, 1]


def test_training_texts_may_all_be_empty():
    assert predict([("", 0), (" ", 1), ("\t", 1)], ["film"]) == [1]


def test_classes_absent_from_training_are_never_predicted():
    train = {"bad": 1, "good": 3, "fine": 3}
    assert predict(train.items(), ["bad", "good", ""], classes=5) == [1, 3, 3]


def test_the_rarest_ngrams_go_when_room_is_short():
    train = {"paris": 1, "good": 1, "good good": 1, "bad": 0, "bad bad": 0, "dull": 0, "a": 0}
    assert predict(train.items(), ["good", "paris"]) == [1, 1]
    assert predict(train.items(), ["good", "paris"], most_ngrams=9) == [1, 0]


def test_a_word_that_no_text_had_is_read_by_its_vector():
    words, train = tiny.tokenizer(), {"good film": 1, "dull film": 0, "fine": 1, "bad": 0}
    vectors = np.random.default_rng(0).normal(0, 0.1, (words.size, 8)).astype(np.float32)
    for sign, own in ((1, tiny.GOOD), (-1, tiny.BAD)):
        vectors[[*map(tiny.VOCABULARY.index, own)], 0] = sign
    assert predict(train.items(), ["lovely", "awful"], word_vectors=vectors) == [1, 0]
    assert len(set(predict(train.items(), ["lovely", "awful"]))) == 1


def test_sets_of_labels_get_a_probability_each():
    train = [("good", "a"), ("paris", "b"), ("good paris", "a,b"), ("film", "")] * 5
    found = logits(train, ["good", "good paris", "film"], MultiLabel(labels=("a", "b", "c")))
    assert (found > 0).tolist() == [[True, False, False], [True, True, False], [False] * 3]


def test_it_agrees_with_scikit_learns_own_pipeline():
    generator, words = np.random.default_rng(0), [*tiny.FILLER, *tiny.NAMES, *tiny.LETTERS]
    topics = generator.dirichlet(np.full(len(set(words)), 0.3), size=5)  # [classes, words]
    labels = generator.integers(5, size=800)
    texts = [" ".join(generator.choice(sorted(set(words)), 8, p=topics[i])) for i in labels]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+")
    solver = LogisticRegression(C=bag_of_words.PRIOR_VARIANCE)
    oracle = make_pipeline(vectorizer, solver).fit(texts[:400], labels[:400])
    found = predict(zip(texts[:400], labels[:400], strict=True), texts[400:], 5)
    assert np.mean(found == oracle.predict(texts[400:])) >= 0.96


@pytest.mark.slow
def test_a_thousand_labels_still_get_one(base, tmp_path):
    codes = [" ".join(f"{number:04}") for number in range(1000)]
    train = [(f"{word} {code}", code) for code in codes for word in ("the", "a")]
    valid = [(f"film {code}", code) for code in codes[::20]]
    result = alberti.fit(
        train, tmp_path / "m", valid=valid, base=base, max_steps=1, task="classify"
    )
    assert result.baselines["bag of words"]["accuracy"] > 0.8


def test_sst2_accuracy():
    def read(name):
        lines = support.shared(f"data/sst2/{name}").read_text(encoding="utf-8").splitlines()
        return [line.split("\t") for line in lines[1:]]

    words = Tokenizer.from_folder(support.shared("models/sst2"))
    texts, labels = zip(*read("dev.tsv"), strict=True)
    assert np.mean(predict(read("train.tsv"), texts, words=words) == np.array(labels, int)) > 0.785
