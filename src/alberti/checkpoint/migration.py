"""The `alberti` block of an older `config.json`, brought up to today's format as it is read."""

from typing import Any


def migrated(block: dict[str, Any]) -> dict[str, Any]:
    config, task = _without_easing(block["config"]), block["task"]
    # Format 2 averaged a label's windows. If it trained on any, its thresholds suit only that.
    is_older_multilabel = block["format"] < 3 and task.get("name") == "multilabel"
    if is_older_multilabel and block["history"].get("data", {}).get("windowed"):
        task = task | {"averages_windows": True}
    return block | {"config": config, "task": task}


def _without_easing(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held logits against one threshold, and multiplied them by a factor in each pass.

    Taking that root of the threshold's odds is the same for two labels. With more labels, a text
    that is torn between several may take a later exit than it did, but never an earlier one.
    """
    fields = {name: value for name, value in stored.items() if name != "exit_easing"}
    easing, threshold = stored.get("exit_easing", 1), stored.get("exit_threshold")
    if easing == 1 or not threshold:
        return fields
    roots = [easing ** -max(0, depth - 1) for depth in range(len(stored["passes"]))]
    thresholds = [1 / (1 + (1 / threshold - 1) ** root) if threshold < 1 else 1 for root in roots]
    return fields | {"exit_threshold": None, "exit_thresholds": thresholds}
