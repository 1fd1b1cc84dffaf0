"""What Prometheus is told. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        own = self.registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter(
            "alberti_requests", "Requests for answers.", ["route", "status"], registry=own
        )
        self.seconds = Histogram(
            "alberti_request_seconds", "Time to answer.", ["route"], registry=own
        )
        self.inputs = Counter("alberti_inputs", "Inputs answered.", registry=own)
        self.queue = Gauge("alberti_queue_requests", "Requests waiting or running.", registry=own)
        self.batch_tokens = Histogram(
            "alberti_batch_tokens",
            "Tokens in a batch.",
            buckets=[2**n for n in range(4, 14)],
            registry=own,
        )
