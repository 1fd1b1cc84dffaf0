"""The command line on two ranks, on loopback."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from torch.distributed import TCPStore

from alberti.cli.commands import app

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
SECONDS = 300


def torchrun(*arguments):
    """As a user starts them, which imports torch three times."""
    launch = (
        "-m torch.distributed.run --nnodes 1 --nproc-per-node 2 --rdzv-backend c10d "
        "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    )
    return subprocess.run(
        [sys.executable, *launch.split(), "-m", "alberti", *map(str, arguments)],
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )


def on_two_ranks(processes, *arguments):
    """Forked from `processes`, with the store and the variables that torchrun would give them."""
    store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    variables = LOOPBACK | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
    }
    with TemporaryDirectory() as folder:
        streams = [Path(folder, "stdout"), Path(folder, "stderr")]
        ranks = [
            processes.Process(target=_run, args=(rank, variables, streams, arguments), daemon=True)
            for rank in "01"
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(SECONDS)
            process.kill()
            process.join()
        code = ranks[0].exitcode or ranks[1].exitcode
        return subprocess.CompletedProcess(arguments, code, *map(Path.read_text, streams))


def _run(rank, variables, streams, arguments):
    os.environ.update(variables, RANK=rank, LOCAL_RANK=rank)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    app([*map(str, arguments)])
