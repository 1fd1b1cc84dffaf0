import random
from collections import Counter
from itertools import permutations, product

import pytest

from alberti.checkpoint import SplitRecord
from alberti.data.copies import fingerprint, sketch, trained_on
from alberti.data.example import Example
from alberti.data.holdout import linked_rows, split
from alberti.errors import DataError


def distinct(count):
    return [Example(f"text {row}") for row in range(count)]


def grouped(groups):
    return [Example(f"text {row}", group=str(group)) for row, group in enumerate(groups)]


def repeat(**counts):
    return list(Counter(counts).elements())


def held_out(examples, strata, size, seed=0):
    _, valid = split(examples, strata, size=size, seed=seed)
    return Counter(strata[row] for row in valid)


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (Example("a fine film"), "928375bad23c7fd7"),
        (Example("a fine film", pair="it is good"), "ea849f89c8dcc73f"),
        (Example("很好"), "0910133fbcfc1a8e"),
    ],
)
def test_fingerprints_in_saved_models_stay_valid(example, expected):
    assert fingerprint(example) == expected


@pytest.mark.parametrize(
    "copy",
    [
        Example("A Fine FILM"),
        Example(" a\tfine\u00a0\r\n film "),
        Example("ａ \ufb01ne film"),
        Example("a fine film", pair="", label="1", row=7, group="films"),
    ],
)
def test_trivially_different_copies_match(copy):
    assert fingerprint(copy) == fingerprint(Example("a fine film"))


def test_different_texts_do_not_match():
    texts = [("a b",), ("ab",), ("a b.",), ("a", "b"), ("b", "a"), ("", "a b"), ("\ud83d",)]
    assert len({fingerprint(Example(*text)) for text in texts}) == len(texts)


def test_strata_keep_their_proportions():
    assert held_out(distinct(1000), repeat(a=700, b=250, c=50), 100) == {"a": 70, "b": 25, "c": 5}


def test_shares_that_are_not_whole_add_up_to_the_size():
    counts = held_out(distinct(1400), [row % 100 for row in range(1400)], 140)
    assert (len(counts), counts.total(), max(counts.values())) == (100, 140, 2)


def test_a_label_with_one_row_trains_and_a_label_with_two_is_on_both_sides():
    counts = held_out(distinct(103), repeat(common=100, single=1, double=2), 10)
    assert counts == {"common": 9, "double": 1}


def test_other_labels_make_up_for_those_with_one_row():
    assert held_out(distinct(100), [*range(50), *repeat(common=50)], 20) == {"common": 20}


def test_every_label_is_validated_even_beyond_the_size():
    counts = held_out(distinct(308), [row % 77 for row in range(308)], 30)
    assert counts == dict.fromkeys(range(77), 1)


def test_a_size_beyond_the_data_leaves_each_label_a_row():
    assert held_out(distinct(10), repeat(a=6, b=4), 99) == {"a": 5, "b": 3}


def test_links_are_transitive():
    examples = [
        Example("one", group="x"),
        Example("two", group="y"),
        Example("three", group="y"),
        Example("TWO", group="x"),
        Example("Three"),
        Example("alone"),
    ]
    assert split(examples, [0] * 6, size=3, seed=0) == ([0, 1, 2, 3, 4], [5])


def test_an_empty_group_links_nothing():
    assert held_out(grouped([""] * 20), [0] * 20, 5) == {0: 5}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("sizes", "expected"), [((500, 210, 190, 100), 100), ((600, 250, 150), 150), ((500, 500), 500)]
)
def test_of_a_few_large_groups_the_best_fit_is_held_out(sizes, expected, seed):
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    strata = [row % 2 for row in range(1000)]
    assert held_out(grouped(groups), strata, 100, seed).total() == expected


def test_large_groups_of_one_label_each_still_validate_every_label():
    examples = grouped(row // 100 for row in range(600))
    assert held_out(examples, repeat(a=300, b=300), 60) == {"a": 100, "b": 100}


def test_a_rare_label_does_not_take_a_huge_group_with_it():
    groups = [*repeat(x=401, y=401), *range(10)]
    strata = ["rare", *repeat(a=400), "rare", *repeat(b=400), *repeat(a=5, b=5)]
    assert held_out(grouped(groups), strata, 4) == {"a": 2, "b": 2}


def test_the_seed_alone_decides():
    examples, strata = distinct(200), [row % 3 for row in range(200)]
    first, again, other = (split(examples, strata, size=20, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_spelling_of_labels_does_not_matter():
    # It would if the order of a set leaked in, and that changes from one process to the next.
    numbers = [row % 7 for row in range(100)]
    names = [f"label {number}" for number in numbers]
    examples = distinct(100)
    assert split(examples, numbers, size=17, seed=0) == split(examples, names, size=17, seed=0)


@pytest.mark.parametrize(
    ("examples", "strata"),
    [
        ([], []),
        (distinct(3), "abc"),
        ([Example("same")] * 4, "aabb"),
        (grouped("xxxx"), "aabb"),
        (grouped("xxyy"), "aabb"),
    ],
)
def test_nothing_to_hold_out_names_the_remedy(examples, strata):
    with pytest.raises(DataError, match="--valid"):
        split(examples, strata, size=1, seed=0)


def test_random_tangles_keep_every_rule_and_fail_only_if_no_split_exists():
    def keeps_the_rules(examples, strata, is_valid):
        sides = {}
        for example, side in zip(examples, is_valid, strict=True):
            for link in filter(None, (example.text, example.group)):
                if sides.setdefault(link, side) != side:
                    return False
        trained = {stratum for stratum, side in zip(strata, is_valid, strict=True) if not side}
        return any(is_valid) and trained == set(strata)

    rng = random.Random(0)
    refused = 0
    for seed in range(300):
        rows = range(rng.randint(1, 9))
        examples = [
            Example(rng.choice("abcdefghij"), group=rng.choice([None, None, "X", "Y", "Z"]))
            for _ in rows
        ]
        strata = [rng.randrange(3) for _ in rows]
        try:
            train, valid = split(examples, strata, size=rng.randint(1, 5), seed=seed)
        except DataError:
            refused += 1
            every_split = product([False, True], repeat=len(rows))
            assert not any(keeps_the_rules(examples, strata, sides) for sides in every_split)
        else:
            assert keeps_the_rules(examples, strata, [row in valid for row in rows])
            assert (train, valid) == (sorted(train), sorted(valid))
            assert sorted(train + valid) == list(rows)
    assert 30 < refused < 270


LONG = "The parcel came three days late, the box was crushed, and nobody has answered my two emails"


@pytest.mark.parametrize(
    "copy",
    [
        "the lamp is broken!!",
        "The lamp is broken ...",
        "RT @shop: the lamp is broken",
        "the lamp is broken #fail #lamps",
        "#fail the lamp is broken https://example.com/a1",
        "Re: the lamp is broken",
        "the lamp is broken #fail !",
        '"RT @shop: the lamp is broken"',
        ".@shop the lamp is broken pic.twitter.com/a1",
        "[RT] the lamp is broken (via @shop)",
        "«the lamp is broken» (https://example.com/a1)",
        "the lamp is broken | <https://example.com/a1>",
    ],
)
def test_marks_links_and_tags_make_no_new_text(copy):
    assert [0, 1] in linked_rows([Example("the lamp is broken"), Example(copy), *distinct(20)])


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        ("love it", "RT @shop: love it"),
        ("love it", "love it #lamps"),
        ("#lamps love it!", "love it"),
        ("love it https://t.co/a1", "@shop love it https://t.co/b2"),
        ("feeling #happy", "feeling #happy #blessed"),
        ("#happy", "#happy https://t.co/a1"),
        ("很好", "很好 #酒店#"),
        ("यह फिल्म अच्छी है", "यह फिल्म अच्छी है।"),
        ("أين طلبي الآن", "أين طلبي الآن؟"),
        ("酒店的服务很好", "酒店的服务很好t.cn/a1"),
    ],
)
def test_nor_do_they_in_other_scripts_or_in_a_very_short_text(text, copy):
    assert [0, 1] in linked_rows([Example(text), Example(copy), *distinct(20)])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("यह फिल्म बहुत अच्छी है और मुझे यह पसंद है", "यह फिल्म बहुत अच्छी है और मुझे यह नापसंद है"),
        ("the small fan waited under the bridge", "the small fan turned under the bridge"),
        ("I do like this phone and its battery", "I do not like this phone and its battery"),
        ("feeling #happy", "feeling #sad"),
        ("so #very #happy t.co/a1", "so #very #sad t.co/a1"),
        ("#happy", "#sad"),
        ("love it #lamps", "hate it #lamps"),
        ("I am #happy with the lamp today", "I am #angry with the lamp today"),
        ("the lamp is here 😍", "the lamp is here 😡"),
        ("the lamp is here :)", "the lamp is here :("),
        ("I give this lamp 1 star", "I give this lamp 5 star"),
        ("https://example.com/login", "https://example.org/prize"),
        ("酒店的服务很好。", "酒店的服务很差。"),
        ("?", "!"),
    ],
)
def test_short_texts_that_differ_in_a_word_stay_apart(first, second):
    assert [0] in linked_rows([Example(first), Example(second), *distinct(20)])


@pytest.mark.parametrize("texts", [*permutations(["love it", "love it #a", "love it #b"])])
def test_a_short_text_joins_all_its_tagged_copies_in_any_order(texts):
    assert [0, 1, 2] in linked_rows([*map(Example, texts), *distinct(20)])


def test_a_short_text_is_known_from_its_tagged_copy_in_training():
    tagged = Example("love it #a")
    record = SplitRecord({fingerprint(tagged)}, sketches={sketch(tagged)})
    tested = map(Example, ["love it", "love it #a t.co/a1", "love it #b", "hate it #a"])
    assert trained_on(record, [*tested]) == [True, True, False, False]


def random_texts(count, words):
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("abcdefghijklmnop", k=5)) for _ in range(300)]
    return [" ".join(chance.choices(vocabulary, k=words)) for _ in range(count)]


def test_long_texts_are_joined_across_a_small_edit_and_not_to_others():
    texts = random_texts(200, 60)
    edited = [f"{text[:100]}x{text[101:]} Sent from a phone" for text in texts]
    clusters = linked_rows([*map(Example, texts + edited)])
    assert all(len({row % 200 for row in rows}) == 1 for rows in clusters)
    assert sum(len(rows) == 2 for rows in clusters) >= 190


def test_pairs_are_near_copies_only_if_both_texts_are():
    rows = [Example(LONG, "is it late?"), Example(f"{LONG}.", "Is it late"), Example(LONG, "why")]
    assert linked_rows([*rows, *distinct(20)])[:2] == [[0, 1], [2]]


def test_filled_in_forms_can_still_be_split():
    forms = [Example(f"{LONG} {LONG[::-1]} {row}") for row in range(100)]
    assert held_out(forms, repeat(a=50, b=50), 20).total() == 20
