"""The rule that chooses rows, and the vectors of labels' names, on made-up clusters."""

from itertools import islice

import numpy as np
import pytest

from alberti.analysis import sampling
from alberti.analysis.directions import directions
from alberti.analysis.label_vectors import label_text, label_vectors

WIDTH = 32
NONE = np.empty((0, WIDTH), np.float32)


def clusters(sizes, noise=0.1, seed=0):
    """Directions around the first axes, and the cluster of each."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(WIDTH)[classes] + np.random.default_rng(seed).normal(
        0, noise, (sum(sizes), WIDTH)
    )
    return directions(points).astype(np.float32), classes


def first(count, vectors, labelled=NONE, doubt=None):
    doubt = np.ones(len(vectors)) if doubt is None else doubt
    return [*islice(sampling.best_first(vectors, labelled, doubt), count)]


def test_the_picks_are_those_of_plain_greedy_facility_location():
    vectors, _ = clusters([9, 9, 9], noise=0.3)
    doubt, cosines = np.random.default_rng(1).random(27), vectors @ vectors.T
    cover, expected = cosines[0].clip(0), []
    for _ in range(8):
        expected.append(int(((cosines - cover).clip(0) @ doubt).argmax()))
        cover = np.maximum(cover, cosines[expected[-1]])
    assert first(8, vectors, vectors[:1], doubt) == expected
    assert sorted(first(99, vectors)) == [*range(27)]


def test_every_cluster_gets_a_row_before_any_gets_two():
    vectors, classes = clusters([400, 100, 15, 10])
    assert sorted(classes[first(4, vectors)]) == [0, 1, 2, 3]
    assert sorted(classes[first(2, vectors, labelled=vectors[[0, 400]])]) == [2, 3]


def test_unsure_rows_are_preferred_and_still_spread_out():
    vectors, classes = clusters([100] * 4)
    assert sorted(classes[first(2, vectors, doubt=np.where(classes < 2, 0.05, 1))]) == [2, 3]


def test_a_rare_class_is_sought_out():
    vectors, classes = clusters([950, 50], noise=0.5)
    known, known_classes = clusters([57, 3], noise=0.5, seed=1)
    scores = sampling.class_probabilities(vectors, known, known_classes)
    found = classes[first(100, vectors, known, sampling.weights_for_classes(scores))].sum()
    assert found >= 10  # twice as many as by chance


def test_labels_that_the_vectors_do_not_explain_leave_every_row_unsure():
    vectors, classes = clusters([100, 100])
    shuffled = np.random.default_rng(0).permutation(classes)
    told, untold = (
        sampling.class_probabilities(vectors, vectors, labels).max(1)
        for labels in (classes, shuffled)
    )
    assert told.min() > 0.95 and untold.max() < 0.75


def test_doubt_counts_only_as_far_as_the_classifier_explains_the_labels():
    def lead_of_the_unsure_row(others):
        weights = sampling.weights_for_classes(np.array([[0.5, 0.5], *[others, others[::-1]] * 50]))
        return weights[0] / weights[1]

    assert lead_of_the_unsure_row([0.99, 0.01]) > 20
    assert 1 < lead_of_the_unsure_row([0.7, 0.3]) < 1.1
    assert np.isfinite(sampling.weights_for_classes(np.array([[1.0, 0.0]] * 3))).all()


def test_a_set_is_as_unsure_as_its_least_certain_label():
    doubt = sampling.weights_for_sets(np.array([[0.99, 0.5], [1.0, 0.0], [0.9, 0.25]]))
    assert doubt == pytest.approx([1, 0, 0.5])


def test_names_move_toward_their_texts():
    texts, classes = clusters([60] * 6, noise=0.2)
    names, _ = clusters([1] * 6, noise=0.3, seed=2)
    centred = directions(texts, texts.mean(0))
    plain, moved = (
        ((centred @ vectors.T).argmax(1) == classes).mean()
        for vectors in (names, label_vectors(names + 5, texts + 3))
    )
    assert moved > 0.95 and moved > plain + 0.05


def test_a_name_is_read_as_words():
    assert label_text("card_arrival") == "card arrival" and label_text("-") == "-"
    assert label_text("TopUp", "adds money") == "Top Up: adds money"
