"""`alberti serve` on loopback. The clients share the two cores with the server.

`time:requests` needs `wrk`, and `time:served-albert` the `peers` extra.
"""

import asyncio
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import psutil

import alberti

from harness import data
from harness.cache import albert_int8
from harness.paths import SST2_ALBERT
from harness.servers import Client, Server, started
from harness.timing import THREADS, by_turns, slices
from suites import headline

CLIENTS, TURNS, TURN_SECONDS = 32, 4, 3
OVERLOAD, OVERLOAD_SECONDS = 5, 60
WRAPPER_EVERY = 4  # It is slow, and gets a sample of the texts.

WRAPPER = f"""
import sys, fastapi, torch, transformers, uvicorn
torch.set_num_threads({THREADS})
classify = transformers.pipeline("text-classification", {str(SST2_ALBERT)!r}, dtype="float32")
app = fastapi.FastAPI()

@app.post("/v1/predict")
def predict(body: dict):
    return {{"results": classify(body["inputs"])}}

uvicorn.run(app, port=int(sys.argv[1]), log_level="error", timeout_keep_alive=65)
"""


def serving(folder: Path) -> AbstractContextManager[Server]:
    return started("-m", "alberti", "serve", str(folder), f"--threads={THREADS}", "--port")


def under_wrk(port: int, bodies: Path, seconds: int) -> dict[str, float]:
    """wrk's clients take far less of the two cores than Python's would."""
    script = Path(__file__).with_suffix(".lua")
    command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}", "-s", script]
    printed = subprocess.check_output([*command, f"http://127.0.0.1:{port}/v1/predict", bodies])
    found = json.loads(printed.splitlines()[-1])
    assert not found["failed"], printed
    return {"requests_per_second": found["requests"] / found["seconds"], "p99_ms": found["p99_ms"]}


def requests() -> dict[str, Any]:
    """Two models from `build`, with one test text in each request: the median of the turns."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        jobs = {}
        for name in ("banking77", "sst2"):
            texts, bodies = data.texts(headline.WORKS[name].data.scored), Path(scratch, name)
            random.Random(0).shuffle(texts)  # The file may be sorted by label.
            bodies.write_text("".join(json.dumps({"inputs": [text]}) + "\n" for text in texts))
            server = stack.enter_context(serving(headline.built(name)))
            jobs[name] = partial(under_wrk, server.port, bodies)
        turns = by_turns(jobs, [TURN_SECONDS] * TURNS)
    return {
        name: {key: median(turn[key] for turn in own.returned) for key in own.returned[0]}
        for name, own in turns.items()
    }


def posted(port: int, texts: Sequence[str]) -> int:
    """Post the texts one by one, from `CLIENTS` clients at once, and return their number."""

    async def drain(work: Iterator[str]) -> None:
        client = await Client().connect(port)
        for text in work:
            status, reply = await client.post(text)
            assert status == 200, reply
        client.writer.close()

    async def together(work: Iterator[str]) -> None:
        await asyncio.gather(*(drain(work) for _ in range(CLIENTS)))

    asyncio.run(together(iter(texts)))
    return len(texts)


def served_albert() -> dict[str, float]:
    """Texts a second from ALBERT in int8, served and called directly, beside a plain wrapper."""
    model, texts = alberti.load(albert_int8(), threads=THREADS), data.texts(data.SST2.scored)
    with serving(albert_int8()) as ours, started("-c", WRAPPER) as wrapper:
        jobs = {
            "engine, in bulk": lambda part: len(model.predict(part)),
            "serve, 32 clients": partial(posted, ours.port),
            "wrapper": lambda part: posted(wrapper.port, part[::WRAPPER_EVERY]),
        }
        for warm_up in jobs.values():
            warm_up(texts[:2])
        turns = by_turns(jobs, slices(texts, TURNS))
    return {name: sum(own.returned) / own.total for name, own in turns.items()}


async def overload(server: Server, offline: dict[str, Any], rate: float) -> dict[str, Any]:
    """Requests arrive at a fixed rate, whether or not the earlier ones have been answered."""
    statuses: Counter[int] = Counter()
    idle: list[Client] = []
    wrong, memory, pending = 0, [], set()

    async def send(text: str) -> None:
        nonlocal wrong
        client = idle.pop() if idle else await Client().connect(server.port)
        status, reply = await client.post(text)
        idle.append(client)
        statuses[status] += 1
        wrong += status == 200 and reply["results"] != [offline[text]]

    began = time.perf_counter()
    for number, text in enumerate(islice(cycle(offline), int(rate * OVERLOAD_SECONDS))):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        pending.add(asyncio.create_task(send(text)))
        if (number + 1) % int(10 * rate) == 0:
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    await asyncio.gather(*pending)
    return {"statuses": statuses, "unlike_offline": wrong, "megabytes_every_10_seconds": memory}


async def terminate(server: Server, texts: list[str]) -> dict[str, int]:
    """Each client sends until the server says that it will close the connection."""
    counts = Counter(answered=0, lost=0)

    async def keep_asking(client: Client) -> None:
        for text in cycle(texts):
            try:
                counts["answered" if (await client.post(text))[0] == 200 else "lost"] += 1
            except (OSError, asyncio.IncompleteReadError):
                counts["lost"] += 1
                return
            if client.closing:
                return

    clients = [await Client().connect(server.port) for _ in range(CLIENTS)]
    asyncio.get_running_loop().call_later(3, server.process.terminate)
    await asyncio.gather(*map(keep_asking, clients))
    return {**counts, "exit_code": server.process.wait(30)}


def overloaded() -> dict[str, Any]:
    """Far more requests than ALBERT in int8 can answer, and then SIGTERM under load."""
    model, texts = alberti.load(albert_int8(), threads=THREADS), data.texts(data.SST2.scored)
    [([seconds], [answers])] = by_turns({"engine": model.predict}, [texts]).values()
    offline = {text: answer.to_dict() for text, answer in zip(texts, answers, strict=True)}
    with serving(albert_int8()) as server:
        found = asyncio.run(overload(server, offline, OVERLOAD * len(texts) / seconds))
        return found | {"sigterm": asyncio.run(terminate(server, texts))}


PARTS = {
    "time:requests": requests,
    "time:served-albert": served_albert,
    "time:overload": overloaded,
}
