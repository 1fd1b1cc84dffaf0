"""Two ranks on loopback, against one process."""

import json
import signal

import child
import numpy as np
import pytest
import tiny
from ranks import on_two_ranks

from alberti import checkpoint

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def command(base, tmp_path_factory):
    # 49 rows in batches of 16: each epoch ends with one row, which leaves a rank with none.
    folder = tmp_path_factory.mktemp("ranks")
    train = tiny.write_csv(folder / "train.csv", tiny.reviews(49))
    valid = tiny.write_csv(folder / "valid.csv", tiny.reviews(21, seed=1))
    options = "--lr 1e-3 --max-steps 24 --threads 1 --precision fp32 --patience 0 --class-weights"
    return ["fit", train, "--valid", valid, "--base", base, *options.split(), "-o"]


@pytest.mark.parametrize("resumed", [False, True])
def test_two_ranks_give_the_weights_of_one(cli, processes, command, tmp_path, resumed):
    assert cli(*command, tmp_path / "one").code == 0
    if resumed:
        arguments = ([*command, tmp_path / "two", "--save-every", "0s"], tmp_path / "log", None, 11)
        process = processes.Process(target=child.run, args=arguments)
        process.start()
        process.join(120)
        assert process.exitcode == -signal.SIGKILL
    run = on_two_ranks(processes, *command, tmp_path / "two", *["--resume"] * resumed)
    assert run.returncode == 0, run.stderr
    assert len(run.stdout.splitlines()) == run.stderr.count("on 2 x cpu") == 1
    assert ("Resuming at step 9" in run.stderr) == resumed
    one, two = (checkpoint.read(tmp_path / name).weights for name in ("one", "two"))
    for name, array in one.items():
        np.testing.assert_allclose(two[name], array, atol=2e-5, err_msg=name)


def test_two_ranks_cross_validate_as_one_does(cli, processes, base, tmp_path):
    train = tiny.write_csv(tmp_path / "train.csv", tiny.reviews(49))
    options = "--folds 2 --lr 1e-3 --max-steps 24 --threads 1 --precision fp32"
    command = ["fit", train, "--base", base, *options.split(), "-o"]
    assert cli(*command, tmp_path / "one").code == 0
    run = on_two_ranks(processes, *command, tmp_path / "two")
    assert run.returncode == 0, run.stderr
    one, two = (
        json.loads((tmp_path / name / "split.json").read_bytes())["cross_validated"]
        for name in ("one", "two")
    )
    assert list(one) == list(two) and len(one) > 40
    np.testing.assert_allclose(list(two.values()), list(one.values()), atol=1e-3)
