"""RoBERTa and XLM-R, which differ only in their vocabularies."""

from dataclasses import replace

from alberti.checkpoint.families.bert import ENCODER
from alberti.checkpoint.families.family import USUAL_KEYS, Family

ROBERTA = Family(
    name="roberta",
    title="RoBERTa",
    class_prefix="Roberta",
    prefix="roberta",
    keys=USUAL_KEYS,
    defaults={"vocab_size": 50_265, "activation": "gelu", "dropout": 0.1, "attention_dropout": 0.1},
    layers={
        **ENCODER,
        "head.pooler": "roberta.pooler.dense",
        "head.transform": "lm_head.dense",
        "head.norm": "lm_head.layer_norm",
        "head.decoder": "lm_head.decoder",
        "head": "lm_head",
    },
    heads={"sequence": {"head.pooler": "classifier.dense", "head.output": "classifier.out_proj"}},
    skips_positions=True,
    mask_activation="gelu",
)
XLM_ROBERTA = replace(ROBERTA, name="xlm-roberta", title="XLM-R", class_prefix="XLMRoberta")
