"""The metrics for Prometheus. No client can choose a label's value, so the series stay few."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


class Metrics:
    def __init__(self, passes: int) -> None:
        self._passes = passes
        own = self.registry = CollectorRegistry()
        ProcessCollector(registry=own)
        # `labels` is cached, since finding a series takes longer than counting in it.
        self.requests = cache(
            Counter(
                "alberti_requests", "Requests for answers.", ["route", "status"], registry=own
            ).labels
        )
        self.seconds = cache(
            Histogram("alberti_request_seconds", "Time to answer.", ["route"], registry=own).labels
        )
        self.inputs = Counter("alberti_inputs", "Inputs answered.", registry=own)
        self.queue = Gauge("alberti_queue_requests", "Requests waiting or running.", registry=own)
        self.batch_tokens = Histogram(
            "alberti_batch_tokens",
            "Tokens in a batch.",
            buckets=[2**n for n in range(4, 14)],
            registry=own,
        )
        self.answers = cache(
            Counter("alberti_answers", "Labels given.", ["label"], registry=own).labels
        )
        self.abstentions = Counter("alberti_abstentions", "Answers withheld.", registry=own)
        self.exits = cache(
            Counter(
                "alberti_exits", "Inputs by the passes that they took.", ["depth"], registry=own
            ).labels
        )
        self.scores = Histogram("alberti_score", "Answers' scores.", buckets=SCORES, registry=own)

    def count_answer(self, answer: Mapping[str, Any]) -> None:
        """Each label of a set, and each entity, counts on its own."""
        self.exits(answer.get("depth", self._passes)).inc()
        if any(name in answer and answer[name] is None for name in ("label", "answer", "index")):
            self.abstentions.inc()
        for part in answer.get("labels", answer.get("entities", [answer])):
            if part.get("label") is not None:
                self.answers(part["label"]).inc()
            if "score" in part:
                self.scores.observe(part["score"])
