"""Detecting a teacher that has memorised the held-out rows, which no student could match."""

from alberti.errors import UsageError
from alberti.training.data import Scored
from alberti.training.job import Job
from alberti.training.rivals import baseline_answers

# On new text, even a good model seldom makes under this share of a simple rival's mistakes.
LEAST_SHARE_OF_MISTAKES = 1 / 8


def refuse_if_memorised(job: Job, teacher: Scored, remedy: str) -> None:
    """Raise if the teacher makes implausibly few mistakes on the job's held-out rows.

    The yardstick is the best simple baseline. One that gives the same answer to every row is
    ignored, since it does not show that the task is hard.
    """
    task, examples = job.task, teacher.rows.examples
    metric = str(task.metric)
    score = task.score(examples, teacher.answers(task))[metric]
    rivals = {
        name: task.score(examples, answers[: len(examples)])[metric]
        for name, answers in baseline_answers(job, len(examples)).items()
        if not task.is_constant(examples, answers[: len(examples)])
    }
    if not rivals:
        return
    name = max(rivals, key=rivals.__getitem__)
    mistakes = max(1 - score, 3 / len(examples))  # With none in n rows, one in n / 3 may be wrong.
    if mistakes < LEAST_SHARE_OF_MISTAKES * (1 - rivals[name]):
        raise UsageError(
            f"The teacher seems to have learned {job.split.facts['file']} by heart: its {metric} "
            f"on {len(examples):,} of the rows is {100 * score:.1f}, where the {name} baseline has "
            f"{100 * rivals[name]:.1f}. No student could pass on those. Give labelled rows that "
            f"the teacher never saw, with --valid{remedy}."
        )
