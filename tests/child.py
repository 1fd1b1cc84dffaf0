"""The command line as the target of a child process."""

import os
import resource
import signal

from alberti.cli.commands import app
from alberti.training.loop.stepper import Stepper


def run(arguments, log, file_limit=None, die_in_save=None, past_limit=signal.SIG_IGN, at_step=None):
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    if file_limit:  # writes past this size fail, as on a full disk, or with SIG_DFL they kill
        signal.signal(signal.SIGXFSZ, past_limit)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    if die_in_save:
        _die_in_save(die_in_save)
    if at_step:
        _call_at_step(*at_step)
    app([*map(str, arguments)])


def _call_at_step(number, action):
    """The child waits or signals by itself, since on a busy machine its parent could be late."""
    take_step = Stepper.step

    def step(stepper, rows, step, lr):
        if step == number:
            action()
        return take_step(stepper, rows, step, lr)

    Stepper.step = step


def _die_in_save(number):
    import safetensors.torch

    save, calls = safetensors.torch.save_file, []

    def half_save(tensors, path, metadata):
        save(tensors, path, metadata)
        calls.append(path)
        if len(calls) == number:
            os.truncate(path, path.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    safetensors.torch.save_file = half_save
