"""Many clients at once. The model is held at a gate, so that nothing here depends on speed."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import tiny
from waiting import wait_for

import alberti
from alberti.tasks.explanation import MIN_PHRASES


class Gate:
    """Stands in front of a server's model, and notes each batch's token ids."""

    def __init__(self, client):
        predictor = client.server.service.predictor
        self.open, self.batches, self.poison = threading.Event(), [], None
        self.client, own = client, alberti.load(predictor.folder, threads=1)

        def run(items):
            self.enter(items)
            return own.run(items)

        def answer_batch(examples, *given, **more):
            self.enter(own.encode(examples))
            return own.answer_batch(examples, *given, **more)

        predictor.run, predictor.answer_batch = run, answer_batch

    def enter(self, items):
        self.batches.append([item.sequences[0].ids for item in items])
        assert self.open.wait(60)
        if self.poison in self.batches[-1]:
            raise RuntimeError("private words")

    def wait_for_queue(self, size):
        line = f"alberti_queue_requests {size}.0"
        wait_for(lambda: line in self.client.get("/metrics").text and self.batches, 60)


@pytest.fixture
def held(serve, classifier):
    """A server that is busy with a first request; a way to send more; and its gate."""
    client = serve(classifier, max_queue=10)
    gate = Gate(client)
    with ThreadPoolExecutor(16) as pool:

        def send(*inputs, **more):
            return pool.submit(client.post, "/v1/predict", json={"inputs": inputs, **more})

        send("first")
        gate.wait_for_queue(1)
        yield send, gate
        gate.open.set()


def test_waiting_requests_share_batches_and_the_queue_is_bounded(held, classifier):
    send, gate = held
    texts = [text for text, _ in tiny.reviews(9)]
    replies = [send(text) for text in texts]
    gate.wait_for_queue(10)
    refusal = send("one too many").result()
    assert (refusal.status_code, refusal.json()["error_type"]) == (429, "Overloaded")
    assert gate.client.get("/health").status_code == 200
    gate.open.set()
    offline = [answer.to_dict() for answer in alberti.load(classifier).predict(texts)]
    assert [reply.result().json()["results"][0] for reply in replies] == offline
    # Half of them go first, so that their replies are sent while the model runs the rest.
    assert [len(batch) for batch in gate.batches] in ([1, 5, 4], [1, 4, 4, 1])


def test_a_huge_request_does_not_starve_a_small_one(held):
    send, gate = held
    huge = send(*["the film " * 500] * 10)
    gate.wait_for_queue(2)
    small = send("good")
    gate.wait_for_queue(3)
    gate.open.set()
    assert huge.result().status_code == small.result().status_code == 200
    assert [[*map(len, batch)] for batch in gate.batches[1:3] if len(batch) == 1] == [[3]]
    assert len(gate.batches) > 10


@pytest.mark.parametrize("filler", ["\u200b ", "a" * 199 + " "])
def test_an_explanation_of_many_characters_and_few_tokens_takes_turns(held, monkeypatch, filler):
    send, gate = held
    tokenizer, read = gate.client.server.service.predictor.tokenizer, []
    encode = tokenizer.encode

    def counting(texts):
        read.extend((len(gate.batches), len(text)) for text in texts)
        return encode(texts)

    monkeypatch.setattr(tokenizer, "encode", counting)
    huge = send(*[filler * (100_000 // len(filler))] * 2, explain=True)
    gate.wait_for_queue(2)
    small = send("good")
    gate.wait_for_queue(3)
    gate.open.set()
    assert huge.result().status_code == small.result().status_code == 200
    batches = [batch for batch, length in read if length > 4]
    assert len(batches) == len(set(batches)) <= 2 * (1 + MIN_PHRASES)  # one reading a batch
    assert [3] in [[*map(len, batch)] for batch in gate.batches[:5]]


def test_a_request_of_many_short_texts_takes_turns_too(held):
    send, gate = held
    huge = send(*["the film is good"] * 2000)
    gate.wait_for_queue(2)
    small = send("good")
    gate.wait_for_queue(3)
    gate.open.set()
    assert huge.result().status_code == small.result().status_code == 200
    assert 3 in map(len, gate.batches[1])
    assert len(gate.batches) > 10


def test_requests_that_wait_together_keep_their_options_their_order_and_their_counts(
    held, classifier
):
    send, gate = held
    # The third text is short, and yet its normal form is too long for the model.
    texts, model = ["good " * 99, "bad", "\ufdfa" * 20, "", "dull " * 70], alberti.load(classifier)
    asked = [{}, {"top_k": 2}, {"min_score": 1}, {"truncate": True}]
    replies = [send(*texts, **options) for options in asked]
    gate.wait_for_queue(5)
    gate.open.set()
    for options, reply in zip(asked, replies, strict=True):
        own = alberti.load(classifier, truncate=True) if options.pop("truncate", 0) else model
        wanted = [answer.to_dict() for answer in own.predict(texts, **options)]
        items = [row.item for row in own.rows(texts)]
        assert reply.result().json()["results"] == wanted
        headers = reply.result().headers
        assert int(headers["x-compute-tokens"]) == sum(item.size for item in items)
        assert int(headers["x-truncated-inputs"]) == sum(item.truncated for item in items)


def test_a_request_that_fails_takes_no_other_with_it(held, caplog):
    send, gate = held
    gate.poison = tiny.tokenizer().join(tiny.tokenizer().encode(["awful"])[0]).ids
    replies = [send("good"), send("awful"), send("fine", ["a", "pair"])]
    gate.wait_for_queue(4)
    gate.open.set()
    assert [reply.result().status_code for reply in replies] == [200, 500, 422]
    assert "RuntimeError" in caplog.text
    assert "private words" not in caplog.text + replies[1].result().text


def test_work_for_a_client_that_left_is_dropped(held):
    send, gate = held
    body, url = b'{"inputs": "dull"}', gate.client.base_url
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 18\r\n\r\n" + body
        )
        gate.wait_for_queue(2)
    gate.wait_for_queue(1)
    gate.open.set()
    assert send("good film").result().status_code == 200
    assert [[len(ids) for ids in batch] for batch in gate.batches[1:]] == [[4]]
    assert 'route="/predict",status="499"} 1.0' in gate.client.get("/metrics").text


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex((url.host, url.port)) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_finishes_open_requests_and_no_text_is_logged(classifier, sign, status):
    settings = {"ALBERTI_MODEL": str(classifier), "ALBERTI_PORT": "0", "ALBERTI_API_KEY": "k"}
    code = "import sys, alberti.cli; sys.modules['torch'] = None; alberti.cli.main()"
    command = [sys.executable, "-c", code, "serve"]
    with subprocess.Popen(
        command, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as server:
        url = httpx.URL(server.stderr.readline().split()[-1])
        assert url.host == "127.0.0.1"
        client = httpx.Client(
            base_url=url, headers={"authorization": "Bearer k"}, trust_env=False, timeout=60
        )
        assert client.post("/predict?q=secret", content=b'{"inputs": "secret').status_code == 422
        with socket.create_connection((url.host, url.port), 60) as connection:
            connection.sendall(b"GET /secret HTTP/1.1\r\nsecret secret\r\n\r\n")
            assert connection.recv(100).split()[1] == b"400"
        body = b'{"inputs": ["%s"]}' % (b"secret good " * 2000)
        head = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer k\r\n"
        head += b"Content-Length: %d\r\n\r\n"
        connections = [socket.create_connection((url.host, url.port), 60) for _ in range(8)]
        for connection in connections:
            connection.sendall(head % len(body) + body[:-1])
        assert client.get("/health").status_code == 200  # so all eight have been accepted
        server.send_signal(sign)
        wait_for(lambda: not is_listening(url), 60)
        for connection in connections:
            connection.sendall(body[-1:])
        for connection in connections:
            with connection, connection.makefile("rb") as reply:
                assert reply.readline().split()[1] == b"200"
        assert server.wait(60) == status
        assert "secret" not in server.stderr.read()


def test_a_stopping_server_says_so_and_closes_each_connection(serve, classifier, monkeypatch):
    client = serve(classifier)
    monkeypatch.setattr("alberti.serving.server.LAST_CALL", 1)
    client.server.stop()
    health, answer = client.get("/health"), client.post("/predict", json={"inputs": "a"})
    assert (health.status_code, answer.status_code) == (503, 200)
    assert answer.headers["connection"] == "close"


def test_a_stalled_upload_is_given_up(serve, classifier, monkeypatch):
    monkeypatch.setattr("alberti.serving.uploads.UPLOAD_SECONDS", 0.1)
    url = serve(classifier).base_url
    with socket.create_connection((url.host, url.port), 60) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        assert connection.recv(100).split()[1] == b"408"
