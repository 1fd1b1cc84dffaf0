"""The command line on two ranks, on loopback."""

import os
import subprocess
import sys


def torchrun(*arguments):
    launch = (
        "-m torch.distributed.run --nnodes 1 --nproc-per-node 2 --rdzv-backend c10d "
        "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    )
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return subprocess.run(
        [sys.executable, *launch.split(), "-m", "alberti", *map(str, arguments)],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )
