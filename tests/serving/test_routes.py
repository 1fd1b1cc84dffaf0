import json
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
import tiny
import tokenizers
import toy
from huggingface_hub import InferenceClient
from prometheus_client.parser import text_string_to_metric_families

import alberti
from alberti.cli import main
from alberti.tasks.classify import Classify
from alberti.text import Tokenizer


@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "choice", "mask", "embed"])
def test_every_task_answers_as_it_does_offline(serve, tuned, task):
    folder, client = tuned(task).output, serve(tuned(task).output)
    texts = ("text", "question", "context", "options", "sentence1", "sentence2")
    inputs = [{k: v for k, v in row.items() if k in texts} for row in toy.rows(task, 12)]
    inputs = ["a [MASK] . " * 30, ""] if task == "mask" else inputs
    asked = {} if task in ("regress", "tag", "embed") else {"top_k": 2}
    wanted = [answer.to_dict() for answer in alberti.load(folder).predict(inputs, **asked)]
    found = client.post("/v1/predict", json={"inputs": inputs, **asked}).json()
    assert found == {"results": json.loads(json.dumps(wanted))}
    described = client.get("/openapi.json").json()
    assert "inputs" in json.dumps(described["paths"]["/v1/predict"]["post"]["requestBody"])
    assert f'"{next(iter(wanted[0]))}"' in json.dumps(described["components"])


def test_the_native_engine_answers_short_and_long_texts_as_it_does_offline(serve):
    folder = Path(__file__).parents[1] / "formats/model-3/int8"
    client, model = serve(folder), alberti.load(folder)
    assert model.answers_in_c
    texts = ["good " * 200, "a dull film", ".", "bad " * 200, "the plot is good"]
    reply = client.post("/v1/predict", json={"inputs": texts, "min_score": 0})
    assert reply.json()["results"] == [pytest.approx(a.to_dict()) for a in model.predict(texts)]
    assert int(reply.headers["x-compute-tokens"]) == sum(r.item.size for r in model.rows(texts))
    raw = client.post("/predict", json={"inputs": [[text] for text in texts], "raw_scores": True})
    np.testing.assert_allclose([row[0]["score"] for row in raw.json()], model.logits(texts).max(1))


def test_predict_tells_a_text_from_a_pair_from_a_batch(serve, tmp_path):
    folder = tiny.save(tmp_path / "m", ["0", "1"])
    client, model = serve(folder), alberti.load(folder)

    def scores(inputs, **more):
        return client.post("/predict", json={"inputs": inputs, **more}).json()

    def ranked(given):
        return [vars(entry) for entry in model.predict([given], top_k=2)[0].top]

    assert scores("good") == scores(["good"]) == ranked("good")
    assert scores(["good", "bad"]) == ranked(("good", "bad"))
    assert scores([["good"], ["bad", "dull"]]) == [ranked("good"), ranked(("bad", "dull"))]
    assert scores([["good"]]) == [ranked("good")]
    assert scores("good", raw_scores=True)[0]["score"] == model.logits(["good"]).max()
    assert client.post("/", json={"inputs": "good"}).json() == ranked("good")
    cut = client.post("/predict", json={"inputs": "good " * 99, "truncate": True})
    assert (cut.headers["x-truncated-inputs"], cut.headers["x-compute-tokens"]) == ("1", "64")

    texts = ["bad", "lovely", "the plot"]
    ranks = client.post(
        "/rerank", json={"query": "good", "texts": texts, "return_text": True}
    ).json()
    logits = model.logits([("good", text) for text in texts])
    assert [rank["index"] for rank in ranks] == np.argsort(logits[:, 0] - logits[:, 1]).tolist()
    assert all(rank["text"] == texts[rank["index"]] for rank in ranks)
    assert client.get("/info").json()["model_type"]["classifier"]["id2label"] == {
        "0": "0",
        "1": "1",
    }
    assert 'alberti_requests_total{route="/rerank",status="200"} 1.0' in client.get("/metrics").text


def test_embeddings_through_both_routes_and_openais_client(serve, base):
    client, texts = serve(base, {"task": "embed"}, api_key="secret"), ["a fine film", "dull"]
    raw = alberti.load(base, task="embed").logits(texts)
    unit = raw / np.linalg.norm(raw, axis=1, keepdims=True)
    client.headers["authorization"] = "Bearer secret"
    np.testing.assert_allclose(
        client.post("/embed", json={"inputs": texts}).json(), unit, atol=1e-6
    )
    plain = client.post("/embed", json={"inputs": "dull", "normalize": False}).json()
    np.testing.assert_allclose(plain, raw[1:], atol=1e-6)
    address = {
        "base_url": f"{client.server.url}/v1",
        "http_client": openai.DefaultHttpxClient(trust_env=False),
    }
    theirs = openai.OpenAI(api_key="secret", **address)
    for form in ({}, {"encoding_format": "float"}):  # its default is base64
        reply = theirs.embeddings.create(model="any", input=texts, **form)
        np.testing.assert_allclose([entry.embedding for entry in reply.data], unit, atol=1e-6)
        assert reply.usage.prompt_tokens == 8
    assert len(theirs.embeddings.create(model="any", input=["a"] * 2048, user="u").data) == 2048
    with pytest.raises(openai.UnprocessableEntityError) as caught:
        theirs.embeddings.create(model="any", input="a", dimensions=99)
    assert caught.value.body["message"] == "`dimensions` is at most 32 for this model."
    with pytest.raises(openai.AuthenticationError) as caught:
        openai.OpenAI(api_key="wrong", **address).embeddings.create(model="any", input="a")
    assert caught.value.type == "Unauthorized"


def test_a_key_guards_all_but_health_and_the_page(serve, classifier):
    client = serve(classifier, api_key="secret")
    statuses = [client.get(path).status_code for path in ("/health", "/", "/info", "/metrics")]
    assert statuses == [200, 200, 401, 401]
    for header in (b"", b"Bearer", b"Basic secret", "Bearer sécret".encode()):
        reply = client.post("/predict", json={"inputs": "a"}, headers={"authorization": header})
        assert reply.status_code == 401


BAD = [
    ("/predict", b"", 400),
    ("/predict", b'{"inputs": ""}', 400),
    ("/predict", b'{"inputs": []}', 400),
    ("/v1/predict", b'{"inputs": []}', 400),
    ("/predict", b'{"inputs": "' + b"a" * 2_000_000 + b'"}', 413),
    ("/predict", b'{"inputs": "' + b"a" * 100_001 + b'"}', 413),
    ("/v1/predict", json.dumps({"inputs": ["a"] * 2049}).encode(), 413),
    ("/predict", b'{"inputs": ', 422),
    ("/predict", b'{"inputs": "\xff"}', 422),
    ("/predict", b'{"inputs": "\\ud83d"}', 422),
    ("/predict", b'{"inputs": "a", "x": ' + b"[" * 300 + b"]" * 300 + b"}", 422),
    ("/predict", b"[" * 1_000_000, 422),
    ("/predict", b'{"inputs": 7}', 422),
    ("/predict", b'{"inputs": ["a", "b", "c"]}', 422),
    ("/predict", b'{"inputs": ["a", "b"]}', 422),  # this model takes no pairs
    ("/predict", b'{"inputs": "a", "raw_scores": "yes"}', 422),
    ("/v1/predict", b'{"inputs": "a"}', 422),
    ("/v1/predict", b'{"inputs": [null, 1]}', 422),
    ("/v1/predict", b'{"inputs": [{}]}', 422),
    ("/v1/predict", b'{"inputs": [[]]}', 422),
    ("/v1/predict", b'{"inputs": ["a"], "min_score": NaN}', 422),
    ("/v1/predict", b"[]", 422),
    ("/v1/predict", json.dumps({"inputs": [1] * 400_000}).encode(), 422),
    ("/v1/predict", json.dumps({"inputs": [dict.fromkeys(range(40), "a")]}).encode(), 422),
    (
        "/v1/predict",
        json.dumps({"inputs": [{"question": "a" * 999, "options": ["b"] * 200}]}).encode(),
        413,
    ),
    ("/embed", b'{"inputs": "a"}', 424),
    ("/rerank", b'{"query": "a", "texts": ["b"]}', 424),
    ("/absent", b"{}", 404),
]


def test_bad_requests_get_their_status_and_a_cause(serve, classifier):
    client = serve(classifier)
    for path, body, status in BAD:
        reply = client.post(path, content=body)
        assert (reply.status_code, set(reply.json())) == (status, {"error", "error_type"}), body[
            :60
        ]
    chunks = (b" " * 100_000 for _ in range(21))
    assert client.post("/predict", content=chunks).status_code == 413
    assert client.post("/predict", json={"inputs": "good 😀"}).json()[0]["label"] == "pos"


def test_a_port_that_is_taken_is_a_clear_error(cli, serve, classifier):
    port = httpx.URL(serve(classifier).server.url).port
    outcome = cli("serve", classifier, "--port", port)
    assert outcome.code == 2
    assert "--port" in outcome.stderr


def test_a_reranker_reranks_at_the_root_and_still_scores_a_pair_there(serve, tmp_path):
    folder = tiny.save(tmp_path / "m", ["relevance"])
    client, body = serve(folder), {"query": "good", "texts": ["bad", "lovely"]}
    assert "reranker" in client.get("/info").json()["model_type"]
    for path, given in (("/rerank", body), ("/predict", {"inputs": ["good", "bad"]})):
        reply = client.post("/", json=given)
        assert (reply.status_code, reply.json()) == (200, client.post(path, json=given).json())
    assert "`texts`" in client.post("/", json={"query": "good"}).json()["error"]


def test_similarity_and_the_short_path_of_embeddings(serve, base):
    client, texts = serve(base, {"task": "embed"}), ["a fine film", "dull", "good " * 99]
    raw = alberti.load(base, task="embed", truncate=True).logits(texts)
    unit = raw / np.linalg.norm(raw, axis=1, keepdims=True)
    inputs = {"source_sentence": texts[0], "sentences": texts[1:]}
    for path in ("/similarity", "/"):
        reply = client.post(path, json={"inputs": inputs, "parameters": {"truncate": True}})
        np.testing.assert_allclose(reply.json(), unit[1:] @ unit[0], atol=1e-5)
        assert reply.headers["x-truncated-inputs"] == "1"
    assert (
        client.post("/similarity", json={"inputs": inputs | {"sentences": []}}).status_code == 400
    )
    lacking = client.post("/similarity", json={"inputs": {"source_sentence": "a"}})
    assert "`sentences`" in lacking.json()["error"]
    short, long = (client.post(f"{v}/embeddings", json={"input": texts}) for v in ("", "/v1"))
    assert (short.status_code, short.json()) == (200, long.json())
    described = client.get("/openapi.json")
    assert "source_sentence" in described.text
    assert "$defs" not in described.text


def test_a_setting_that_would_be_ignored_is_refused(serve, base, tmp_path):
    vectors, scores = serve(base, {"task": "embed"}), serve(tiny.save(tmp_path / "m", ["0", "1"]))
    similar = {"source_sentence": "a", "sentences": ["b"]}
    for setting, status in [
        ({"truncation_direction": "Right", "prompt_name": None}, 200),
        ({"truncation_direction": "left"}, 422),
        ({"prompt_name": "query"}, 422),
        ({"trunkate": True}, 422),
    ]:
        for reply in (
            vectors.post("/embed", json={"inputs": "a"} | setting),
            vectors.post("/similarity", json={"inputs": similar, "parameters": setting}),
            scores.post("/predict", json={"inputs": "a"} | setting),
            scores.post("/rerank", json={"query": "a", "texts": ["b"]} | setting),
        ):
            assert reply.status_code == status
            assert status == 200 or next(iter(setting)) in reply.json()["error"]


def test_unknown_and_unsuited_fields_are_named_and_those_of_known_clients_pass(serve, base):
    client = serve(base, {"task": "embed"})
    for field, error in [
        ({"topk": 2}, "The field `topk` is unknown. Did you mean `top_k`?"),
        ({"parameters": {}}, "The field `parameters` is unknown. Known: truncate, "),
        ({"top_k": 2}, "`top_k` does not suit"),
        ({"min_score": 0.5}, "`min_score` does not suit"),
    ]:
        reply = client.post("/v1/predict", json={"inputs": ["a"]} | field)
        assert reply.status_code == 422 and reply.json()["error"].startswith(error)
    sent_along = {"parameters": {}, "options": {"wait_for_model": True}, "model": "any"}
    assert client.post("/", json={"inputs": "a"} | sent_along).status_code == 200
    theirs = InferenceClient(client.server.url, token="none")
    assert theirs.feature_extraction("a", truncate=True, encoding_format="float").shape == (1, 32)
    assert theirs.sentence_similarity("a", ["a"]) == [pytest.approx(1)]


def test_a_misspelt_passage_is_not_left_out(serve, tuned):
    client, row = (
        serve(tuned("choice").output),
        {"id": "7", "question": "a _", "options": ["a", "b"]},
    )
    for field, status in {"context": 200, "source": 200, "contxt": 422}.items():
        reply = client.post("/v1/predict", json={"inputs": [row, row | {field: "the plot"}]})
        assert reply.status_code == status
    assert "Did you mean `context`?" in reply.text


def test_a_request_can_turn_truncation_off(serve, base):
    client, text = serve(base, {"task": "embed", "truncate": True}), "good " * 70 + "bad " * 70
    for truncate, setting in [
        (True, {}),
        (False, {"truncate": False}),
        (False, {"parameters": {"truncate": False}}),
    ]:
        reply = client.post("/embed", json={"inputs": text, "normalize": False} | setting)
        wanted = alberti.load(base, task="embed", truncate=truncate).logits([text])
        np.testing.assert_allclose(reply.json(), wanted, atol=1e-5)
        assert reply.headers["x-truncated-inputs"] == str(int(truncate))


def test_a_few_wide_letters_that_are_many_byte_pairs_are_truncated(serve, tmp_path):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(["a film"], 300, 1, False, ["<s>", "<pad>", "</s>", "<unk>"])
    words = Tokenizer(tokenizers.Tokenizer.from_str(trained.to_str()))
    client = serve(tiny.save(tmp_path / "model", ["0", "1"], words))
    cut = client.post("/predict", json={"inputs": "𝐛𝐨𝐥𝐝" * 10, "truncate": True})
    assert (cut.headers["x-truncated-inputs"], cut.headers["x-compute-tokens"]) == ("1", "64")


def test_a_number_that_is_not_finite_is_an_error(serve, base, classifier, monkeypatch):
    vectors, scores = serve(base, {"task": "embed"}), serve(classifier)
    broken = [(np.full((3, 32), np.inf, np.float32), 3)]
    monkeypatch.setattr(vectors.server.service.predictor, "run", lambda _: broken)
    monkeypatch.setattr(Classify, "scores", lambda _, logits: logits * np.nan)
    for reply in (
        vectors.post("/v1/embeddings", json={"input": "a", "encoding_format": "base64"}),
        scores.post("/predict", json={"inputs": "a"}),
        scores.post("/v1/predict", json={"inputs": ["a " * 99]}),
    ):
        assert reply.status_code == 500 and "not finite" in reply.text
    assert "alberti_score_sum 0.0" in scores.get("/metrics").text


def test_a_short_text_with_broken_weights_is_an_error_and_a_label_may_be_named_nan(serve, tmp_path):
    client = serve(tiny.save(tmp_path / "m", ["NaN", "Infinity"]))
    assert client.post("/predict", json={"inputs": "a"}).status_code == 200
    predictor = client.server.service.predictor

    def broken(*given, logits, answer_batch=predictor.answer_batch):
        found = answer_batch(*given, logits=logits)
        logits[:, 0] = -np.inf  # Its scores would still be finite.
        return found

    predictor.answer_batch = broken
    reply = client.post("/v1/predict", json={"inputs": ["a"]})
    assert reply.status_code == 500 and "not finite" in reply.text


def test_allowed_methods_and_the_scrapers_format(serve, classifier):
    client = serve(classifier)
    for path, allowed in {"/predict": "POST", "/health": "GET", "/": "GET, POST"}.items():
        reply = client.put(path)
        assert (reply.status_code, reply.headers["allow"]) == (405, allowed)
    for asked in ("text/plain; version=0.0.4", "application/openmetrics-text; version=1.0.0"):
        reply = client.get("/metrics", headers={"accept": asked})
        assert reply.headers["content-type"].startswith(asked)
        assert reply.text.endswith("# EOF\n") == ("openmetrics" in asked)


def test_an_empty_key_in_the_environment_is_refused(cli, monkeypatch):
    monkeypatch.setenv("ALBERTI_API_KEY", "")
    outcome = cli("serve", "./absent")
    assert outcome.code == 2 and "ALBERTI_API_KEY is empty" in outcome.stderr


def test_the_address_of_a_kubernetes_service_is_no_port(monkeypatch):
    asked = []
    monkeypatch.setattr(alberti, "serve", lambda model, **options: asked.append(options))
    monkeypatch.setattr("sys.argv", ["alberti", "serve", "model"])
    for value in ("tcp://10.0.0.11:80", "81"):
        monkeypatch.setenv("ALBERTI_PORT", value)
        with pytest.raises(SystemExit, match="0"):
            main()
    assert asked == [{}, {"port": 81}]


def test_explanations_are_as_they_are_offline(serve, classifier):
    client, texts = serve(classifier), ["a dull film", "", "the plot is good " * 20]
    wanted = [a.to_dict() for a in alberti.load(classifier).predict(texts, explain=True)]
    found = client.post("/v1/predict", json={"inputs": texts, "explain": True}).json()
    assert found == {"results": wanted}
    assert client.get("/info").json()["explains"] is True
    many = client.post("/v1/predict", json={"inputs": ["good"] * 17, "explain": True})
    assert many.status_code == 413

    client = serve(classifier, {"task": "embed"})
    assert client.get("/info").json()["explains"] is False
    assert client.post("/v1/predict", json={"inputs": ["a"], "explain": True}).status_code == 422


def test_metrics_count_answers_by_label_exit_and_score(serve, classifier):
    client, texts = serve(classifier), ["good", "fine", "bad"]
    client.post("/v1/predict", json={"inputs": texts})
    client.post("/predict", json={"inputs": "good"})
    client.post("/v1/predict", json={"inputs": ["good"], "min_score": 1})
    client.post("/v1/predict", json={"inputs": ["good", ["a", "pair"]]})  # refused as a whole
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    assert (found["alberti_answers_total", "pos"], found["alberti_answers_total", "neg"]) == (3, 1)
    assert (found[("alberti_abstentions_total",)], found["alberti_exits_total", "3"]) == (1, 5)
    scores = [a.score for a in alberti.load(classifier).predict([*texts, "good", "good"])]
    assert found[("alberti_score_sum",)] == pytest.approx(sum(scores))
    assert (found["alberti_score_bucket", "0.5"], found["alberti_score_bucket", "1.0"]) == (0, 5)


def test_a_threshold_applies_unless_the_request_has_its_own(serve, tmp_path):
    client = serve(tiny.save(tmp_path / "m", ["a", "b"]), {"min_score": 0.995})
    assert client.get("/info").json()["min_score"] == 0.995
    for more, withholds in (({}, True), ({"min_score": 0}, False)):
        [answer] = client.post("/v1/predict", json={"inputs": ["a film"]} | more).json()["results"]
        assert (answer["label"] is None) == withholds
