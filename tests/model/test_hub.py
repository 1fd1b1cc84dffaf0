"""Fetching from a mock of the hub on loopback, into an empty cache."""

import errno
import hashlib
import json
import pickle
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import pytest
import tiny
from huggingface_hub import constants, file_download, hf_api

import alberti
from alberti import ModelError, checkpoint
from alberti.checkpoint.hub import KNOWN_FILES

REPO, OLD, NEW = "someone/model", "a" * 40, "b" * 40
MODULES = [{"type": f"models.{kind}", "path": f"1_{kind}"} for kind in ("Pooling", "Normalize")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        is_listing = path.startswith("/api/")
        if hub.failure and (not is_listing or "X-Error-Code" not in hub.failure[1]):
            return self.reply(*hub.failure)
        if f"/{REPO}" not in path:
            return self.reply(404, {"X-Error-Code": "RepoNotFound"})
        _, revision, name = [*path.split(REPO)[1].split("/", 3)[1:], "", "", ""][:3]
        commit = hub.branches.get(revision or "main", revision)
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        if is_listing:
            tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            info = {"id": REPO, "sha": commit, "siblings": [{"rfilename": n} for n in files]}
            listing = tree if "/tree/" in path else info
            return self.reply(200, {}, json.dumps(listing).encode())
        if name == "config.json" and self.command == "GET":
            hub.branches |= hub.pushed_meanwhile
        if name not in files:
            return self.reply(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(files[name]).hexdigest()}
        return self.reply(200, headers, files[name])

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.commits = {
        OLD: files_of(tiny.save(tmp_path / "old", ["old", "older"])),
        NEW: files_of(tiny.save(tmp_path / "new", ["new", "newer", "newest"])),
    }
    server.branches, server.pushed_meanwhile = {"main": NEW, "v1": OLD}, {}
    server.requests, server.failure = [], None
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_revision_pins_a_model_and_the_cache_then_serves_it(hub):
    names = {REPO: "new", f"{REPO}@v1": "old", f"{REPO}@{OLD}": "old"}
    for _ in ("fetched", "cached"):
        hub.requests.clear()
        assert {name: alberti.load(name).labels[0] for name in names} == names
    assert not hub.requests


def test_a_download_draws_no_bar_into_a_log(hub, capsys):
    checkpoint.locate(REPO)
    assert "\r" not in capsys.readouterr().err


def test_all_files_come_from_one_commit_which_the_card_names(hub, reviews, tmp_path):
    hub.branches["main"], hub.pushed_meanwhile = OLD, {"main": NEW}
    folder = alberti.quantize(REPO, reviews, tmp_path / "int8", min_agreement=0).output
    assert alberti.load(folder).labels == ("old", "older")
    assert f"| made from | {REPO}@{OLD} |" in (folder / "README.md").read_text()


def test_another_family_is_refused_before_its_weights_are_fetched(hub):
    hub.commits[NEW]["config.json"] = b'{"model_type": "gpt2"}'
    for _ in ("fetched", "cached"):
        with pytest.raises(ModelError, match=f"{REPO}.*'gpt2'.*DistilBERT"):
            alberti.load(REPO)
    assert not any("safetensors" in path for path in hub.requests)


@pytest.fixture
def half_cached(hub):
    """An embedder, of which transformers has fetched what it needs."""
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        huggingface_hub.hf_hub_download(REPO, name)
    hub.commits[NEW]["modules.json"] = json.dumps(MODULES).encode()
    hub.commits[NEW]["1_Pooling/config.json"] = b'{"pooling_mode_mean_tokens": true}'
    hub.branches["main"] = OLD


def test_what_another_tool_left_out_of_the_cache_is_fetched(half_cached):
    vectors = alberti.load(REPO).logits(["a fine film"])
    assert (vectors.shape, np.linalg.norm(vectors)) == ((1, 32), pytest.approx(1))


def test_a_cache_that_marks_the_absent_files_needs_no_listing(hub, caplog):
    for name in ("config.json", *KNOWN_FILES):
        with suppress(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download(REPO, name)
    hub.requests.clear()
    assert alberti.load(REPO).labels[0] == "new"
    assert (hub.requests, caplog.text) == ([], "")


def test_the_shards_of_an_index_are_fetched_and_no_second_format(hub):
    files = hub.commits[NEW]
    files["part.safetensors"], files["pytorch_model.bin"] = files.pop("model.safetensors"), b"same"
    files["model.safetensors.index.json"] = b'{"weight_map": {"all": "part.safetensors"}}'
    assert alberti.load(REPO).labels[0] == "new"
    assert not any("pytorch_model" in path for path in hub.requests)


def test_a_repository_without_a_config_is_refused(hub):
    del hub.commits[NEW]["config.json"]
    with pytest.raises(ModelError, match=r"has no config\.json"):
        alberti.load(REPO)


def test_offline_a_cache_that_may_be_incomplete_gets_a_warning(half_cached, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert checkpoint.locate(REPO).name == NEW
    assert "may lack files of settings" in caplog.text
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        checkpoint.locate(f"{REPO}@v1")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ((403, {"X-Error-Code": "GatedRepo"}), "is gated. Accept its terms"),
        ((403, {}), "refused access.*a token that may read"),
        ((429, {"Retry-After": "42"}), "rate limit.*in 42 seconds"),
        ((429, {"RateLimit": '"api";r=0;t=55'}), "rate limit.*in 55 seconds"),
        ((429, {}), "rate limit.*in a few minutes"),
        ((503, {}), r"out of service \(HTTP 503\)"),
    ],
)
def test_each_refusal_has_its_own_message(hub, failure, message):
    hub.failure = failure
    with pytest.raises(ModelError, match=message) as caught:
        alberti.load(REPO)
    assert "spelling" not in str(caught.value)


def test_a_wrong_name_a_wrong_revision_and_no_connection(hub):
    with pytest.raises(ModelError, match="Check the spelling"):
        alberti.load("someone/else")
    hub.failure = (401, {"X-Error-Message": "Invalid username or password."})  # with no token
    with pytest.raises(ModelError, match="Check the spelling"):
        alberti.load("someone/else")
    hub.failure = None
    with pytest.raises(ModelError, match="no revision 'v9'"):
        alberti.load(f"{REPO}@v9")
    hub.shutdown()
    hub.server_close()
    huggingface_hub.close_session()
    with pytest.raises(ModelError, match="could not be reached"):
        alberti.load(REPO)


@pytest.mark.parametrize("said", ["Invalid credentials in Authorization header", "It has expired"])
def test_a_bad_token_is_not_taken_for_a_wrong_name(hub, monkeypatch, said):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    hub.failure = (401, {"X-Error-Message": said})
    with pytest.raises(ModelError, match=r"refused the token.*HF_TOKEN"):
        alberti.load(REPO)


def test_the_encoders_settings_are_fetched_under_an_older_name(hub):
    hub.commits[NEW]["sentence_albert_config.json"] = b'{"max_seq_length": 16}'
    assert (checkpoint.locate(REPO) / "sentence_albert_config.json").is_file()


def test_a_full_disk(hub, monkeypatch):
    def write_to_a_full_disk(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file_download, "http_get", write_to_a_full_disk)
    with pytest.raises(ModelError, match=r"is full.*HF_HUB_CACHE"):
        alberti.load(REPO)


def test_a_pickle_loads_the_same_commit_into_another_cache(hub, tmp_path, monkeypatch):
    model = alberti.load(REPO)
    sent = pickle.dumps(model)
    hub.branches["main"] = OLD
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "worker"))
    received = pickle.loads(sent)
    assert received.folder.is_relative_to(tmp_path / "worker")
    np.testing.assert_array_equal(received.logits(["good"]), model.logits(["good"]))


def test_whoever_may_read_a_cached_model_may_read_its_listing(hub):
    folder = checkpoint.locate(REPO)
    [listing] = (folder.parents[1] / "trees").glob("*.json")
    assert listing.stat().st_mode == (folder / "config.json").stat().st_mode
