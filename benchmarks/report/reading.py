"""Reading the results for one table, and noting the machines that they come from."""

from typing import Any

from harness import results


class MixedMachines(Exception):
    """The speeds in one table must come from one machine."""


class Reader:
    def __init__(self) -> None:
        self.machines: dict[str, str] = {}  # of each part that was read

    def __call__(self, suite: str, part: str) -> Any:
        """The part's figures, or `{}` if it has not been run."""
        if not (found := results.saved(suite).get(part)):
            return {}
        self.machines[f"{suite} {part}"] = found.machine
        return found.figures

    def caption(self) -> str:
        timed = {part: own for part, own in self.machines.items() if " time:" in part}
        machines = sorted(set((timed or self.machines).values()))
        if timed and len(machines) > 1:
            listed = "; ".join(f"{part} on {machine}" for part, machine in timed.items())
            raise MixedMachines(f"Run these parts on one machine, as they share a table: {listed}.")
        return f"*{'Timed' if timed else 'Measured'} on {' and '.join(machines)}.*"
