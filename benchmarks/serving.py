"""`alberti serve` on loopback, against the engine itself and a plain FastAPI wrapper.

The clients share the two cores with the server. Run it on a quiet machine; it takes five minutes.
Name parts to run only those: base, compressed, overloaded, wrapper.
"""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import peers
import psutil
from common import CACHE, TEACHER, THREADS, run_parts, sst2, teacher_int8

import alberti

CLIENTS, TURNS, SINGLES, OVERLOAD, OVERLOAD_SECONDS = 32, 4, 150, 5, 60

WRAPPER = f"""
import sys, fastapi, torch, transformers, uvicorn
torch.set_num_threads({THREADS})
classify = transformers.pipeline("text-classification", {str(TEACHER)!r}, dtype="float32")
app = fastapi.FastAPI()

@app.post("/v1/predict")
def predict(body: dict):
    return {{"results": classify(body["inputs"])}}

uvicorn.run(app, port=int(sys.argv[1]), log_level="error", timeout_keep_alive=65)
"""
Reply = tuple[int, Any]


@contextmanager
def started(*command: str) -> Iterator[tuple[subprocess.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, *command, str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield process, port
        finally:
            process.terminate()


class Client:
    """A bare HTTP client, so that making requests takes little of the two cores."""

    async def connect(self, port: int) -> "Client":
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def post(self, text: str) -> Reply:
        body = json.dumps({"inputs": [text]}).encode()
        head = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
        self.writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        self.closing = b"connection: close" in head
        size = int(head.split(b"content-length:")[1].split()[0])
        return int(head.split()[1]), json.loads(await self.reader.readexactly(size))


async def throughput(
    port: int, rows: list[tuple[str, str]], engine: alberti.Predictor | None = None
) -> dict[str, float]:
    """With an `engine`, that takes turns with the server, so that both meet the same noise."""
    clients = [await Client().connect(port) for _ in range(CLIENTS)]
    await clients[0].post(rows[0][0])
    right, waits, served, own = [], [], 0.0, 0.0

    async def drain(client: Client, work: Iterator[tuple[str, str]]) -> None:
        for text, label in work:
            clock = time.perf_counter()
            right.append((await client.post(text))[1]["results"][0]["label"].endswith(label))
            waits.append(1000 * (time.perf_counter() - clock))

    for part in [rows[start::TURNS] for start in range(TURNS)] * (2 if engine else 1):
        if engine:
            own += peers.timed(partial(engine.predict, [text for text, _ in part]))[0]
        await asyncio.sleep(0.3)
        work, clock = iter(part), time.perf_counter()
        await asyncio.gather(*(drain(client, work) for client in clients))
        served += time.perf_counter() - clock
    found = {"texts_per_second": len(right) / served, "accuracy": statistics.mean(right)}
    found["p99_ms"] = statistics.quantiles(waits, n=100)[-1]
    return found | ({"engine": len(right) / own, "share": own / served} if engine else {})


async def latency(port: int, model: alberti.Predictor, texts: list[str]) -> dict[str, float]:
    client, own, served = await Client().connect(port), [], []
    for start in range(0, len(texts), 30):  # by turns, so that both meet the same noise
        await asyncio.sleep(0.3)
        for text in texts[start : start + 30]:
            clock = time.perf_counter()
            model.predict([text])
            own.append(time.perf_counter() - clock)
        await asyncio.sleep(0.3)
        for text in texts[start : start + 30]:
            clock = time.perf_counter()
            await client.post(text)
            served.append(time.perf_counter() - clock)
    engine_ms, served_ms = (1000 * statistics.median(times) for times in (own, served))
    return {"engine_ms": engine_ms, "served_ms": served_ms, "added": served_ms / engine_ms - 1}


async def overload(port: int, pid: int, offline: dict[str, Any], rate: float) -> dict[str, Any]:
    """Requests arrive at a fixed rate, whether or not the earlier ones have been answered."""
    statuses: Counter[int] = Counter()
    idle: list[Client] = []
    wrong, memory, pending = 0, [], set()

    async def send(text: str) -> None:
        nonlocal wrong
        client = idle.pop() if idle else await Client().connect(port)
        status, reply = await client.post(text)
        idle.append(client)
        statuses[status] += 1
        wrong += status == 200 and reply["results"] != [offline[text]]

    began = time.perf_counter()
    for number, text in enumerate(islice(cycle(offline), int(rate * OVERLOAD_SECONDS))):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        pending.add(asyncio.create_task(send(text)))
        if (number + 1) % int(10 * rate) == 0:
            memory.append(psutil.Process(pid).memory_info().rss / 1e6)
    await asyncio.gather(*pending)
    return {"statuses": statuses, "unlike_offline": wrong, "megabytes_every_10_seconds": memory}


async def terminate(port: int, process: subprocess.Popen, texts: list[str]) -> dict[str, int]:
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

    clients = [await Client().connect(port) for _ in range(CLIENTS)]
    asyncio.get_running_loop().call_later(3, process.terminate)
    await asyncio.gather(*map(keep_asking, clients))
    return {**counts, "exit_code": process.wait(30)}


def serving(folder: Path) -> AbstractContextManager[tuple[subprocess.Popen, int]]:
    return started("-m", "alberti", "serve", str(folder), f"--threads={THREADS}", "--port")


def loaded(folder: Path) -> tuple[alberti.Predictor, list[str]]:
    model, texts = alberti.load(folder, threads=THREADS), [text for text, _ in sst2("dev.tsv")]
    model.predict(texts[:16])
    return model, texts


def under_clients(folder: Path) -> dict[str, Any]:
    model, texts = loaded(folder)
    with serving(folder) as (_, port):
        found = asyncio.run(throughput(port, sst2("dev.tsv"), model))
        return found | {"one client": asyncio.run(latency(port, model, texts[:SINGLES]))}


def base() -> dict[str, Any]:
    return under_clients(teacher_int8())


def compressed() -> dict[str, Any]:
    """It needs the model that `compression.py sst2` makes."""
    return under_clients(CACHE / "sst2-fast")


def overloaded() -> dict[str, Any]:
    model, texts = loaded(teacher_int8())
    seconds, answers = peers.timed(partial(model.predict, texts))
    offline = {text: answer.to_dict() for text, answer in zip(texts, answers, strict=True)}
    with serving(teacher_int8()) as (process, port):
        found = asyncio.run(overload(port, process.pid, offline, OVERLOAD * len(texts) / seconds))
        return found | {"sigterm": asyncio.run(terminate(port, process, texts))}


def wrapper() -> dict[str, float]:
    with started("-c", WRAPPER) as (_, port):
        return asyncio.run(throughput(port, sst2("dev.tsv")))


if __name__ == "__main__":
    run_parts("serving", base, compressed, overloaded, wrapper)
