"""What the commands may replace, and what they must leave alone."""

import errno
import hashlib
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import filelock
import pytest
import tiny

import alberti
from alberti import checkpoint
from alberti.checkpoint.work_folder import WorkFolder
from alberti.publishing import save_model

RECORD = "alberti-files.json"
BOTH = {"config.json", "tokenizer.json", "tokenizer_config.json", RECORD}
MODEL = {"model.safetensors", "README.md", *BOTH}
EXPORT = {"model.onnx", "task.json", "labels.json", *BOTH}
FIT = "fit data.csv --base base --max-steps 2 --threads 1 --precision fp32"
QUANTIZE = "quantize model --data data.csv --min-agreement 0 --threads 1"
COMMANDS = {"fit": FIT, "quantize": QUANTIZE, "export": "export model --data data.csv --threads 1"}


@pytest.fixture
def run(cli, tmp_path, monkeypatch, base, classifier):
    """Run a command beside `data.csv`, `base` and two tuned models, `model` and `out`."""
    monkeypatch.chdir(tmp_path)
    tiny.write_csv(tmp_path / "data.csv", tiny.reviews(60))
    for source, name in ((base, "base"), (classifier, "model"), (classifier, "out")):
        shutil.copytree(source, name)
    return lambda command, **more: cli(*command.split(), **more)


def contents(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_refused(run, command, cause):
    before = contents()
    outcome = run(command)
    assert (outcome.code, cause in outcome.stderr) == (2, True), outcome.stderr
    assert contents() == before


def as_released(folder):
    """Released versions kept no record, and their runs left an empty mark."""
    Path(folder, RECORD).unlink()
    if (mark := Path(folder, "training/alberti-run")).exists():
        mark.write_text("")


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("name", COMMANDS)
def test_overwrite_replaces_the_model_and_nothing_else(run, name, released):
    if released:
        as_released("out")
    mine = ["notes.txt", ".git/HEAD", "training/.gitignore", "training/mine.csv"]
    mine += ["vocab.txt", "merges.txt", "frontier.png", "pytorch_model.bin"]
    mine += [
        "training/tensorboard/notes.txt",
        "training/tensorboard/events.out.tfevents.1.host.2.0",
    ]
    for path in (Path("out", path) for path in mine):
        path.parent.mkdir(exist_ok=True)
        path.write_text("text")
    shutil.copy("data.csv", "out")
    Path("out/training/stages").mkdir()  # An unfinished `compress` leaves this.
    Path("out/tokenizer.json").chmod(0o600)
    assert run(f"{COMMANDS[name].replace('data.csv', 'out/data.csv')} -o out --overwrite").code == 0
    found = contents("out")
    assert [found.pop(path) for path in mine] == [b"text"] * len(mine)
    assert found.pop("data.csv") == Path("data.csv").read_bytes()
    left = {path for path in found if name != "fit" or not path.startswith("training/")}
    assert left == (EXPORT if name == "export" else MODEL | {"split.json"})
    assert not Path("out/training/stages").exists()
    assert Path("out/tokenizer.json").stat().st_mode & 0o777 == 0o600
    if name != "export":
        assert alberti.load("out").labels == ("neg", "pos")


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("README.md", "would be lost"),
        ("split.json", "would change how"),
        ("special_tokens_map.json", "would change how"),
        ("added_tokens.json", "would change how"),
        ("modules.json", "would change how"),
        ("sentence_albert_config.json", "would change how"),
    ],
)
def test_a_file_in_the_new_models_way_is_named_and_kept(run, name, cause, released):
    if released:
        as_released("out")
    Path("out", name).write_text('{"train": [1, 2], "valid": [3]}')
    assert_refused(run, f"{QUANTIZE} -o out --overwrite", f"{name} {cause}")
    Path("out", name).rename("moved")
    assert run(f"{QUANTIZE} -o out --overwrite").code == 0


def test_an_edited_card_is_the_users_but_an_edited_model_is_replaced(run):
    card = Path("out/README.md").read_text()
    Path("out/README.md").write_text(card + "Our own notes.")
    Path("out/config.json").write_text("damaged")
    assert_refused(run, f"{FIT} -o out --overwrite", "README.md would be lost")
    Path("out/README.md").write_text(card)
    assert run(f"{FIT} -o out --overwrite").code == 0


def test_an_edited_card_does_not_stop_resuming_a_run_that_has_finished(run):
    assert run(f"{FIT} -o new").code == 0
    Path("new/README.md").write_text("Our own notes.")
    before = contents("new")
    assert run(f"{FIT} -o new --resume").code == 0
    assert contents("new") == before


def test_a_quantized_model_still_knows_its_training_rows(run):
    assert run(f"{FIT} -o new").code == 0
    assert run(f"{QUANTIZE.replace('model', 'new')} -o small").code == 0
    assert "trained the model small" in run("evaluate small data.csv").stderr


def test_another_tools_model_is_not_replaced(run):
    shutil.rmtree("out/training")
    as_released("out")
    config = json.loads(Path("out/config.json").read_text())
    Path("out/config.json").write_text(json.dumps({k: config[k] for k in config if k != "alberti"}))
    assert_refused(run, f"{FIT} -o out --overwrite", "does not hold a model that Alberti wrote")


def test_a_record_cannot_claim_other_files(run):
    shutil.copy("data.csv", "out")
    record = json.loads(Path("out", RECORD).read_text())
    digest = hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()
    record["sha256"] |= {"data.csv": digest, "../data.csv": digest}
    Path("out", RECORD).write_text(json.dumps(record))
    assert run(f"{QUANTIZE} -o out --overwrite").code == 0
    assert Path("data.csv").read_bytes() == Path("out/data.csv").read_bytes()


@pytest.mark.parametrize("flag", ["", "--overwrite", "--resume"])
@pytest.mark.parametrize(
    "names", ["log.jsonl", "log.jsonl settings.toml", "log.jsonl lock", "checkpoint.safetensors"]
)
def test_a_users_training_folder_is_no_run(run, names, flag):
    Path("new/training").mkdir(parents=True)
    for name in names.split():
        Path("new/training", name).write_text("mine")
    for command in (FIT, QUANTIZE.replace(" --threads", " --overwrite --threads")):
        assert_refused(run, f"{command} -o new {flag * (command == FIT)}", "is not empty")


def test_a_users_log_beside_our_model_is_kept(run):
    shutil.rmtree("out/training")
    Path("out/training").mkdir()
    Path("out/training/log.jsonl").write_text("mine")
    assert_refused(run, f"{FIT} -o out --overwrite", "log.jsonl would be lost")
    assert run(f"{QUANTIZE} -o out --overwrite").code == 0
    assert contents("out/training") == {"log.jsonl": b"mine"}


@pytest.mark.parametrize("command", [f"{FIT} --overwrite", f"{QUANTIZE} --overwrite"])
@pytest.mark.parametrize("sample", ["runs-2/pruning", "runs-3/in-a-fold", "stages-1/distill"])
def test_a_users_files_among_a_runs_stages_are_kept(run, sample, command):
    shutil.copytree(Path(__file__).parent / "formats" / sample, "old")
    names = ["mine.csv", "heads.safetensors.bak", "ranking.safetensors", "fold-1/training/mine.txt"]
    mine = {".model/mine.txt", *(f"stages/{name}" for name in [*names, "stage-0/notes.txt"])}
    for path in (Path("old/training", name) for name in mine):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("Our own notes.")
    shutil.copytree("model", "old/training/stages/best-1")
    mine |= {f"stages/best-1/{name}" for name in contents("model")}
    assert run(f"{command} -o old").code == 0
    assert {name for name in contents("old/training") if name.startswith(("st", "."))} == mine
    assert "unfinished" not in run(f"{FIT} -o old").stderr


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "stages/notes.json", "stages/a.step"])
def test_a_users_file_under_a_name_that_a_run_needs_is_kept(run, name):
    Path("out/training/stages").mkdir()
    Path("out/training", name).write_text('{"our": "own notes"}')
    assert_refused(run, f"{FIT} -o out --overwrite", f"{name} would be lost")
    assert run(f"{QUANTIZE} -o out --overwrite").code == 0
    assert contents("out/training") == {name: b'{"our": "own notes"}'}


def test_a_runs_files_that_were_cut_short_are_still_its_own(run):
    shutil.copytree(Path(__file__).parent / "formats/runs-3/in-a-fold", "old")
    for size, path in zip(cycle([0, 20, 60]), sorted(Path("old/training/stages").glob("*.*"))):
        os.truncate(path, size)
    assert run(f"{QUANTIZE} -o old --overwrite").code == 0
    assert contents("old").keys() == MODEL | {"split.json"}


def test_a_users_frontier_stops_a_build_before_it_trains(run):
    Path("out/frontier.png").write_text("mine")
    assert_refused(run, "build data.csv --base base -o out --overwrite", "frontier.png would be")


def test_what_a_kill_among_the_moves_leaves_is_replaced(run):
    for name in ("config.json", "tokenizer.json"):
        Path("out", name).unlink()
    assert run(f"{QUANTIZE} -o out --overwrite").code == 0
    assert contents("out").keys() == MODEL | {"split.json"}


@pytest.mark.parametrize(
    "sample",
    [
        "model-1/embed",
        "model-2/classify",
        "checkpoint-1/run",
        "checkpoint-2/run",
        "stages-1/compress",
    ],
)
def test_what_earlier_releases_wrote_is_replaced_whole(run, sample):
    shutil.copytree(Path(__file__).parent / "formats" / sample, "old")
    assert run(f"{QUANTIZE} -o old --overwrite").code == 0
    assert contents("old").keys() == MODEL | {"split.json"}


def test_a_released_compressed_model_goes_with_its_plot_and_its_split(run):
    """Its split has only validation rows, if its teacher came from elsewhere."""
    as_released("out")
    config = json.loads(Path("out/config.json").read_text())
    config["alberti"]["history"]["compression"] = {}
    Path("out/config.json").write_text(json.dumps(config))
    Path("out/split.json").write_text('{"valid": ["120d314610de002f"]}')
    Path("out/frontier.png").write_text("ours")
    assert run("export model -o out --overwrite").code == 0
    assert contents("out").keys() == EXPORT


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("name", ["fit", "quantize"])
def test_a_model_replaces_an_export_but_not_a_file_beside_it(run, name, released):
    assert run("export model -o web").code == 0
    if released:
        as_released("web")
    Path("web/README.md").write_text("mine")
    assert_refused(run, f"{COMMANDS[name]} -o web --overwrite", "README.md would be lost")
    Path("web/README.md").unlink()
    assert run(f"{COMMANDS[name]} -o web --overwrite").code == 0
    assert {path for path in contents("web") if "/" not in path} == MODEL | {"split.json"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_locked_or_read_only_model_is_refused(run, name):
    with closing(WorkFolder(Path("out"))) as other:
        other.lock()
        assert_refused(run, f"{COMMANDS[name]} -o out --overwrite", "Another run")
    Path("out/model.safetensors").chmod(0o444)
    assert_refused(run, f"{COMMANDS[name]} -o out --overwrite", "read-only")


def test_a_failure_while_files_are_moved_restores_the_old_model(run, monkeypatch):
    before, replace = contents("out"), Path.replace

    def fail_at_the_last(source, target):
        if source.parts[-2:] == ("new", "config.json"):
            raise OSError(errno.EIO, "Input/output error")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_at_the_last)
    with pytest.raises(alberti.CheckFailed, match="Could not write out"):
        save_model(checkpoint.read("base"), Path("out"), overwrite=True)
    assert contents("out") == before


def test_a_link_in_a_model_folder_does_not_lead_to_another_models_loss(run):
    Path("out/model.safetensors").unlink()
    Path("out/model.safetensors").symlink_to("../model/model.safetensors")
    Path("latest").symlink_to("out")
    before = contents("model")
    assert run(f"{QUANTIZE} -o latest --overwrite").code == 0
    assert contents("model") == before
    assert Path("latest").is_symlink()
    assert alberti.load("out").int8


def test_a_failed_run_blocks_nothing_where_the_lock_file_is_deleted(run, monkeypatch):
    class WindowsLock(filelock.FileLock):
        def release(self, force=False):
            if self.is_locked:
                Path(self.lock_file).unlink()
            super().release(force)

    def fail(*arguments):
        raise alberti.CheckFailed("The run failed.")

    monkeypatch.setattr(filelock, "FileLock", WindowsLock)
    for folder, flag in (("first", ""), ("second", "--overwrite")):
        with monkeypatch.context() as patch:
            patch.setattr("alberti.training.loop.loop.Loop.train", fail)
            assert run(f"{FIT} -o {folder}").code == 1
        assert not Path(folder, "training/lock").exists()
        assert run(f"{FIT} -o {folder} {flag}").code == 0


def test_an_output_is_never_an_input(run):
    Path("link.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    Path("link.json").symlink_to("model/split.json")
    Path("texts/pos").mkdir(parents=True)
    Path("texts/pos/1.json").write_text("good")
    shutil.copy("data.csv", "out/labels.json")
    for command, cause in [
        ("predict model data.csv -o model/config.json", "destroy the model"),
        ("predict model data.csv -o model/modules.json", "destroy the model"),
        ("predict model data.csv -o link.json", "destroy the model"),
        ("evaluate model data.csv --errors model/tokenizer.json", "destroy the model"),
        ("evaluate model data.csv --errors link.csv", "the input file"),
        ("predict model data.csv -o hard.csv", "the input file"),
        ("predict model texts -o texts/pos/1.json", "the input file"),
        ("quantize model --data out/labels.json -o out --overwrite", "is an input"),
        ("export model -o model --overwrite", "is an input"),
        ("fit data.csv --base model -o model --overwrite", "is an input"),
        ("pretrain data.csv --tokenizer model -o model --overwrite", "is an input"),
    ]:
        assert_refused(run, command, cause)
    with Path("data.csv").open() as lines, pytest.raises(alberti.UsageError, match="input file"):
        alberti.predict_to_file("model", lines, "data.csv")
    assert run("predict model data.csv -o model/answers.csv").code == 0


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_replaced_file_keeps_its_mode_and_its_link(run, suffix):
    real, link = Path(f"out/real.{suffix}"), Path(f"link.{suffix}")
    real.touch(0o600)
    link.symlink_to(real)
    assert run(f"predict model data.csv -o {link}").code == 0
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert real.stat().st_size
    real.chmod(0o400)
    assert_refused(run, f"predict model data.csv -o {link}", "read-only")


def test_an_output_may_have_the_longest_name_that_the_system_allows(run):
    name = "答" * 83 + ".csv"
    assert run(f"predict model data.csv -o {name}").code == 0
    assert Path(name).stat().st_size


def test_a_file_system_that_cannot_flush_folders_can_be_written_to(run, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    assert run("predict model data.csv -o answers.csv").code == 0
    for folder in ("new", "out"):
        save_model(checkpoint.read("model"), Path(folder), overwrite=True)


def test_a_pipe_is_not_replaced_by_a_file(run):
    os.mkfifo("pipe.csv")
    assert_refused(run, "predict model data.csv -o pipe.csv", "a pipe")


def has_begun_a_file(folder):
    with suppress(FileNotFoundError):  # scratch files come and go
        return any(path.is_file() and path.stat().st_size > 99 for path in folder.rglob("*"))
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "number"), [("answers.xlsx", signal.SIGTERM), ("answers.csv", signal.SIGHUP)]
)
def test_a_signal_leaves_no_partial_or_scratch_file(classifier, tmp_path, name, number):
    code = """
import itertools, signal, sys, alberti
signal.signal(signal.SIGHUP, signal.SIG_DFL)
alberti.predict_to_file(sys.argv[1], itertools.repeat("a good film"), sys.argv[2], threads=1)
"""
    command = [sys.executable, "-c", code, classifier, tmp_path / name]
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)})
    try:
        while not has_begun_a_file(tmp_path):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(60) == -number
    finally:
        process.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_an_error_of_the_users_generator_stays_theirs(classifier, tmp_path, suffix):
    def texts():
        yield from ["good"] * 1100
        raise ConnectionError("The database has gone.")

    with pytest.raises(ConnectionError, match="database"):
        alberti.predict_to_file(classifier, texts(), tmp_path / f"answers.{suffix}", threads=1)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_of_a_table_names_it(classifier, tmp_path):
    code = """
import resource, sys, alberti
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
model = alberti.load(sys.argv[1], threads=1)
for name in sys.argv[2:]:
    try:
        alberti.predict_to_file(model, [f"film {n}" for n in range(600)], name)
    except alberti.CheckFailed as error:
        print(error)
"""
    paths = [tmp_path / f"answers.{suffix}" for suffix in ("csv", "xlsx", "parquet", "json")]
    lines = subprocess.check_output([sys.executable, "-Bc", code, classifier, *paths], text=True)
    assert [line.split(":")[0] for line in lines.splitlines()] == [
        f"Could not write {path}" for path in paths
    ]
    assert not list(tmp_path.iterdir())
