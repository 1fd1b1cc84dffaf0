import numpy as np
import pytest
import support
from alberti.tasks.baseline import bag_of_words
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from alberti.tasks import baseline

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def predict(train, texts, classes=2):
    return bag_of_words(list(train), np.array(list(train.values())), texts, classes).tolist()


def test_words_decide_whatever_their_case_or_width():
    train = {"a fine film": 1, "fine acting": 1, "a dull film": 0, "dull acting": 0}
    assert predict(train, ["FINE, really", "so dull!", "ｆｉｎｅ"]) == [1, 0, 1]


def test_word_order_counts():
    train = {"dog bites man": 0, "man bites dog": 1}
    assert predict(train, ["a dog bites", "a man bites"]) == [0, 1]


def test_chinese_needs_no_spaces():
    train = {"我在上海": 0, "我在海上": 1}
    assert predict(train, ["上海很大", "wifi海上很慢"]) == [0, 1]


def test_a_text_with_no_known_word_gets_the_commonest_class():
    train = {"red": 0, "green": 1, "blue": 1, "pink": 1}
    assert predict(train, ["", "unheard of"]) == [1, 1]


def test_training_texts_may_all_be_empty():
    assert predict({"": 0, " ": 1, "\t": 1}, ["anything"]) == [1]


def test_classes_absent_from_training_are_never_predicted():
    train = {"red": 1, "green": 3, "blue": 3}
    assert predict(train, ["red", "green", ""], classes=5) == [1, 3, 3]


def test_nothing_to_predict():
    assert predict({"red": 0, "green": 1}, []) == []


def test_the_rarest_terms_go_when_memory_is_short(monkeypatch):
    train = {"rare": 1, "yes": 1, "yes yes": 1, "no": 0, "no no": 0, "bad": 0, "poor": 0}
    assert predict(train, ["yes", "rare"]) == [1, 1]
    monkeypatch.setattr(baseline, "_MAX_WEIGHTS", 4)
    assert predict(train, ["yes", "rare"]) == [1, 0]


def test_agrees_with_scikit_learn_on_the_same_problem_and_with_itself():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(200, 0.5), size=5)  # [classes, words]
    labels = rng.integers(5, size=800)
    texts = [" ".join(f"w{word}" for word in rng.choice(200, 6, p=topics[i])) for i in labels]
    oracle = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC(random_state=0)
    )
    expected = oracle.fit(texts[:400], labels[:400]).predict(texts[400:])

    first, again = (bag_of_words(texts[:400], labels[:400], texts[400:], 5) for _ in range(2))
    assert np.mean(first == expected) >= 0.98
    np.testing.assert_array_equal(first, again)


def test_sst2_accuracy():
    def read(name):
        lines = support.shared(f"data/sst2/{name}").read_text(encoding="utf-8").splitlines()
        texts, labels = zip(*(line.split("\t") for line in lines[1:]), strict=True)
        return texts, np.array(labels).astype(int)

    texts, labels = read("dev.tsv")
    assert np.mean(bag_of_words(*read("train.tsv"), texts, 2) == labels) > 0.785
