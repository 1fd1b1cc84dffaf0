"""`pretrain`: from raw text to a model folder."""

import logging
import random
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from alberti.checkpoint import Checkpoint
from alberti.config import Head
from alberti.corpus.documents import content_key, corpus_files, documents
from alberti.corpus.pairs import Pairs
from alberti.corpus.store import Store, default_cache, open_store
from alberti.data import Example, ReadOptions
from alberti.errors import DataError, UsageError
from alberti.files import File
from alberti.pipeline.budget import Budget
from alberti.pretraining.objective import PretrainingObjective
from alberti.pretraining.settings import IDLE_HEAD, Pretraining
from alberti.pretraining.start import from_base, from_nothing
from alberti.tasks.coverage import mismatch
from alberti.tasks.parts.answering import MIN_LENGTH
from alberti.training.bases import lengthened
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import VALIDATION_SHARE
from alberti.training.loop.session import Trained, session, train
from alberti.training.settings import LoopSettings
from alberti.training.settings_file import to_toml

log = logging.getLogger("alberti")

FEWEST_PAIRS = 0.1  # the share of examples that need two sentences for a sentence loss to be used
LAMB_BATCH = 256  # LAMB is made for large batches, and on small ones learns more slowly than AdamW
PAIR_SCORES = ("sop_accuracy", "nsp_accuracy")


def pretrain(
    corpus: Sequence[File],
    run: RunFolder,
    settings: LoopSettings,
    own: Pretraining,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a run, and return the model's history."""
    if (settings.max_length or 0) < MIN_LENGTH:
        raise UsageError(f"--max-length must be at least {MIN_LENGTH}.")
    with session(settings, run) as cluster:
        files = corpus_files(corpus)
        for source in (Path(source).expanduser() for source in corpus):
            if run.folder.resolve().is_relative_to(source.resolve()):  # it would be read as text
                raise UsageError(f"{run.folder} lies in the corpus {source}. Write it elsewhere.")
        content, read = content_key(files, reading), partial(documents, files, reading)
        cache = Path(own.cache).expanduser() if own.cache else default_cache()
        if own.base:
            start = from_base(own.base, settings, own)
        else:
            start = cluster.from_main(lambda: from_nothing(own, cache, content, read))
            start = lengthened(start, settings)
        first = [Example(paragraph) for paragraph in next(read(), [])]
        if (own.base or own.tokenizer) and (problem := mismatch(first, start.tokenizer)):
            log.warning(problem)
        store = open_store(cache, content, read(), start.tokenizer)
        warnings: list[str] = []
        kind = _sentence_loss(own, store, settings, warnings)
        large = not own.base and settings.batch_size >= LAMB_BATCH
        optimizer = own.optimizer or ("lamb" if large else "adamw")
        init = None if own.base else own.init or "primed"
        objective = PretrainingObjective(
            start,
            store,
            settings,
            cluster.device,
            sentence_loss=kind,
            optimizer=optimizer,
            prime=init == "primed",
        )
        if init == "primed" and not objective.primed:
            init = "plain"
            log.warning("This embedding size leaves no room to prime it, so it starts from noise.")

        used = settings.identity() | own.identity()
        used |= {"sentence_loss": kind, "optimizer": optimizer, "init": init}
        toml = to_toml(settings, own, reading)
        names = {name: used.pop(name) for name in ("base", "tokenizer")}
        identity = used | {"train": content, "tokens": store.key, "weights": start.digest()}
        cluster.from_main(lambda: run.open(identity))
        if finished := cluster.from_main(run.finished):
            return finished.history
        _describe(objective, store)
        cluster.from_main(lambda: run.save_settings(toml))
        # A base is scored after the run, which must leave time for that.
        share = 1 / (1 + VALIDATION_SHARE) if own.base else 1
        seconds = share * Budget.of(settings, started).left()
        trained = train(objective, cluster, run, settings, seconds=seconds)
        # The card gets a folder's name, and not its path on this machine.
        used |= {k: Path(v).name if Path(v).exists() else v for k, v in names.items() if v}
        history = {
            "data": {"files": len(files), **_sizes(store)},
            "settings": used | {"lr": trained.state.lr, "task": "mask", "metric": "mlm_loss"},
            "training": asdict(trained.summary()),
            "identity": run.identity,
            "primed": init == "primed" or start.history.get("primed", False),
        }
        model = _result(objective, trained, history, warnings)
        cluster.from_main(lambda: run.publish(model))
        return model.history


def _sentence_loss(
    own: Pretraining, store: Store, settings: LoopSettings, warnings: list[str]
) -> str:
    """The sentence loss to train with: the one asked for, if the corpus has pairs for it."""
    kind, rng = own.sentence_loss or "sop", random.Random(0)
    pairs = Pairs(store.train, settings.max_length or 0)
    labels = [pairs.draw(rng.randrange(pairs.count), kind, rng).label for _ in range(200)]
    rarer = min(labels.count(0), labels.count(1))
    if kind == "none" or 2 * rarer > FEWEST_PAIRS * len(labels):
        return kind
    problem = f"The corpus has too few documents of two or more sentences for the {kind} loss."
    if own.sentence_loss:
        raise DataError(f"{problem} Give longer documents, or --sentence-loss none.")
    warnings.append(f"{problem} It is trained on masked tokens alone.")
    log.warning(warnings[-1])
    return "none"


def _sizes(store: Store) -> dict[str, int]:
    return {
        "training_tokens": len(store.train.tokens),
        "training_documents": len(store.train.documents) - 1,
        "held_out_documents": len(store.valid.documents) - 1,
    }


def _describe(objective: PretrainingObjective, store: Store) -> None:
    facts = ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in _sizes(store).items()
    )
    log.info(f"{facts}; {objective.start.config.parameters:,} parameters; {objective.optimizer}.")
    if objective.start.weights and "head.bias" in objective.new:
        log.warning("The base has no head for masked tokens, so a new one is trained.")
    if objective.base_lacks_order_head and objective.sentence_loss != "none":
        log.info(
            f"The base has no {objective.sentence_loss.upper()} head, so a new one is trained."
        )


def _result(
    objective: PretrainingObjective, trained: Trained, history: dict[str, Any], warnings: list[str]
) -> Checkpoint:
    """The trained model, with its held-out scores beside the unigram's and the base's."""

    def scores(known: Sequence[Any] = ()) -> dict[str, float]:
        outputs = known or trained.stepper.outputs(trained.plan.valid_rows)
        assert outputs
        return {"examples": len(outputs), **objective.evaluate(outputs).metrics}

    weights, after = objective.model.weights(), scores(trained.outputs)
    baselines = {"unigram": {"mlm_loss": after.pop("unigram_loss")}}
    if objective.start.weights:
        objective.set_first_weights()
        untrained = PAIR_SCORES if objective.base_lacks_order_head else ()
        baselines["base"] = {
            k: v for k, v in scores().items() if k not in ("unigram_loss", *untrained)
        }
    for name, baseline in baselines.items():
        if baseline["mlm_loss"] <= after["mlm_loss"]:
            warnings.append(
                f"On held-out text the model is no better than the {name}. Train longer."
            )
            log.warning(warnings[-1])
    if objective.sentence_loss == "none":  # The sentence head is untrained, so it is not saved.
        if by_chance := {name: after.pop(name) for name in PAIR_SCORES if name in after}:
            baselines[IDLE_HEAD] = by_chance
        idle = {name for name in weights if name.startswith("head.order")}
        idle |= {name for name in objective.new if name.startswith("head.pooler")}
        weights = {name: array for name, array in weights.items() if name not in idle}
    config = objective.start.config
    length = config.max_positions if objective.start.weights else objective.max_length
    return Checkpoint(
        config=config,
        head=Head("mask", config.vocab_size),
        task={"name": "mask", "max_length": length},
        weights=weights,
        tokenizer=objective.start.tokenizer,
        sources=objective.start.lineage,
        history=history
        | {"scores": {"model": after, **baselines}, "warnings": trained.state.collapses + warnings},
    )
