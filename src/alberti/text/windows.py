"""Making text fit a model's length."""

import math


def window_starts(length: int, room: int, stride: int) -> list[int]:
    """Starts of windows of `room` tokens that cover `length`, at most `stride` apart.

    They are evenly spaced and all full, so the last is never a scrap without context.
    """
    spare = length - room
    if spare <= 0:
        return [0]
    steps = math.ceil(spare / max(1, min(stride, room)))
    return [spare * step // steps for step in range(steps + 1)]


def fit_pair(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens of each text to keep. The longer one gives way first."""
    if first + second <= room:
        return first, second
    shorter = min(first, second, room // 2)
    return (room - shorter, shorter) if first > second else (shorter, room - shorter)
