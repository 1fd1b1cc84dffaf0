"""`alberti serve` on loopback, against its last release, the engine and a plain FastAPI wrapper.

The clients share the two cores with the server. Run it on a quiet machine; it takes six minutes.
Name parts to run only those: exit_zero, deep, base, overloaded, wrapper.

The first two take 40 seconds each. They need `wrk`, the `peers` extra, and the models that
`python benchmarks/build.py train:banking77 train:sst2` leaves in the cache. Their first run also
compiles the release. Its uvicorn takes uvloop too, since that is now installed.
"""

import asyncio
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import peers
import psutil
from common import CACHE, HERE, TEACHER, THREADS, run_parts, sst2, teacher_int8
from public_data import DATA_SETS, labelled

import alberti

CLIENTS, TURNS, SINGLES, OVERLOAD, OVERLOAD_SECONDS = 32, 4, 150, 5, 60
RELEASE, TURN_SECONDS = "be2bb74", 3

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
def started(*command: str, **environment: str) -> Iterator[tuple[subprocess.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, *command, str(port)], env=os.environ | environment
    ) as process:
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


def serving(
    folder: Path, **environment: str
) -> AbstractContextManager[tuple[subprocess.Popen, int]]:
    return started(
        "-m", "alberti", "serve", str(folder), f"--threads={THREADS}", "--port", **environment
    )


def released_sources() -> Path:
    """Out of git's history, with their own engine compiled."""
    folder = CACHE / f"release-{RELEASE}"
    if not any(folder.glob("src/**/_core*.so")):
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(build, cwd=folder, env=os.environ | {"ALBERTI_BUILD": "strict"}, check=True)
    return folder / "src"


def in_format_2(model: Path, copy: Path) -> Path:
    """The release reads no later format. A classifier has one setting that it does not know."""
    shutil.copytree(model, copy, ignore=shutil.ignore_patterns("training"))
    config = json.loads((copy / "config.json").read_text())
    config["alberti"]["format"] = 2
    config["alberti"]["task"].pop("numbered_labels", None)
    (copy / "config.json").write_text(json.dumps(config))
    return copy


async def answers(port: int, texts: list[str]) -> list[dict[str, Any]]:
    client = await Client().connect(port)
    return [(await client.post(text))[1]["results"][0] for text in texts]


def load(server: subprocess.Popen, port: int, bodies: Path) -> dict[str, float]:
    """One turn under wrk, whose clients take far less of the two cores than Python's would."""
    command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{TURN_SECONDS}", "-s", HERE / "serving.lua"]
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    printed = subprocess.check_output([*command, f"http://127.0.0.1:{port}/v1/predict", bodies])
    found = json.loads(printed.splitlines()[-1])
    assert not found["failed"], printed
    return {
        "requests_per_second": found["requests"] / found["seconds"],
        "p99_ms": found["p99_ms"],
        "cpu_microseconds": 1e6 * (sum(process.cpu_times()[:2]) - before) / found["requests"],
    }


def against_release(name: str) -> dict[str, Any]:
    """Both serve one folder, by turns, and each figure is the median of the turns."""
    texts = [text for text, _ in labelled(DATA_SETS[name].scored)]
    random.Random(0).shuffle(texts)  # The file may be sorted by label.
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        model = in_format_2(CACHE / f"build-{name}-0", Path(scratch, "model"))
        bodies = Path(scratch, "bodies")
        bodies.write_text("".join(json.dumps({"inputs": [text]}) + "\n" for text in texts))
        servers = {
            "released": stack.enter_context(serving(model, PYTHONPATH=str(released_sources()))),
            "now": stack.enter_context(serving(model)),
        }
        old, new = (asyncio.run(answers(port, texts[:SINGLES])) for _, port in servers.values())
        turns = [{key: load(*own, bodies) for key, own in servers.items()} for _ in range(TURNS)]
        depths = [answer.depth for answer in alberti.load(model).predict(texts)]
    found: dict[str, Any] = {
        key: {figure: statistics.median(turn[key][figure] for turn in turns) for figure in own}
        for key, own in turns[0].items()
    }
    ratios = [t["now"]["requests_per_second"] / t["released"]["requests_per_second"] for t in turns]
    return found | {
        "ratio": statistics.median(ratios),
        "ratios": ratios,
        "same_labels": statistics.mean(
            a["label"] == b["label"] for a, b in zip(old, new, strict=True)
        ),
        "share_at_exit_zero": depths.count(0) / len(depths),
        "mean_depth": statistics.fmean(depths),
    }


def exit_zero() -> dict[str, Any]:
    return against_release("banking77")


def deep() -> dict[str, Any]:
    return against_release("sst2")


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
    run_parts("serving", exit_zero, deep, base, overloaded, wrapper)
