"""Reading the results for one table or paragraph, and noting the machines that they come from."""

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

    @property
    def timed(self) -> dict[str, str]:
        return {part: machine for part, machine in self.machines.items() if " time:" in part}

    def refuse_mixed_speeds(self) -> None:
        if len(set(self.timed.values())) > 1:
            listed = "; ".join(f"{part} on {machine}" for part, machine in self.timed.items())
            raise MixedMachines(f"Run these parts on one machine, as they share a table: {listed}.")

    def caption(self) -> str:
        machines = sorted(set((self.timed or self.machines).values()))
        return f"*{'Timed' if self.timed else 'Measured'} on {' and '.join(machines)}.*"
