import json

import pytest
import tiny
from support import shared

import alberti
from alberti.checkpoint import description
from alberti.config import Block, Head, plan_passes
from alberti.nn import Model
from alberti.presets import preset


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("base", 11_683_584),
        ("large", 17_683_968),
        ("xlarge", 58_724_864),
        ("xxlarge", 222_595_584),
        ("bert-base", 109_482_240),
        ("bert-large", 335_141_888),
    ],
)
def test_presets_have_the_published_sizes(cli, name, count):
    assert cli("info", name).json["parameters"] == count


@pytest.mark.parametrize(
    ("share", "narrow", "wide"),
    [
        ("all", 11_683_584, 31_114_752),
        ("attention", 63_647_232, 83_078_400),
        ("ffn", 37_686_528, 57_117_696),
        ("none", 89_650_176, 109_081_344),
    ],
)
def test_sharing_has_the_sizes_of_the_papers_table(share, narrow, wide):
    assert alberti.info("base", share=share)["parameters"] == narrow
    assert alberti.info("base", share=share, embedding_size=768)["parameters"] == wide


def test_the_count_is_that_of_the_real_tensors():
    config = preset("tiny", layers=6, share="attention", groups=2, inner=2)
    tensors = Model(config, Head("sequence", 2)).named_weights()
    assert config.parameters == sum(p.numel() for k, p in tensors.items() if "head.out" not in k)


def test_small_is_not_fast():
    ours, bert = alberti.info("base"), alberti.info("bert-base")
    assert 1 < ours["flops_per_token"] / bert["flops_per_token"] < 1.01
    assert ours["activation_megabytes_checkpointed"] < ours["activation_megabytes_per_text"] / 4


def test_groups_are_contiguous_runs():
    assert [blocks[0].ffn for blocks in plan_passes(7, groups=3)] == [0, 0, 0, 1, 1, 2, 2]
    assert plan_passes(2, share="ffn", inner=2)[1] == (Block(2, 0), Block(3, 1))


def test_info_names_an_uneven_map(tmp_path):
    passes = ((Block(0, 0),),) * 10 + ((Block(1, 1),),) * 2
    found = alberti.info(tiny.save(tmp_path / "m", passes=passes))
    assert found["blocks"] == "10 x block 0, 2 x block 1"
    assert not found["opens_in_transformers"]


def test_every_real_config_is_read_or_refused_by_name():
    paths = sorted(shared("data/configs").rglob("*.json"))
    assert len(paths) == 14
    for path in paths:
        raw = json.loads(path.read_text())
        if "ln_type" in raw:
            with pytest.raises(alberti.ModelError, match="brightmart"):
                description.parse(path)
            continue
        config = description.parse(path).config
        assert (config.hidden_size, config.heads) == (
            raw["hidden_size"],
            raw["num_attention_heads"],
        )
        if raw["hidden_act"] == "gelu":
            assert config.activation == ("gelu" if "hf" in path.parts else "gelu_tanh")
