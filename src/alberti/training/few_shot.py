"""A head for a frozen sentence encoder, from the labels' names, a few rows and unlabelled text.

    a seed head on the rows and the names -> its answers for all texts
        -> averaged with each text's neighbours' (Zhou et al. 2004) -> a head on all texts

Texts with the same intent lie together, so the neighbours correct the seed's mistakes. Where
the labels cut across such clusters, as sentiment does, neighbours disagree and get no weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special

from alberti.analysis.directions import directions, nearest_others
from alberti.analysis.label_vectors import label_vectors
from alberti.analysis.sampling import margins
from alberti.training.linear import Linear, LinearTargets, fit_linear, fit_whitened

NEIGHBOURS, ONE_SIDED_WEIGHT, ROUNDS = 10, 0.2, 20
# The neighbours' share of a text's answer grows linearly with their agreement (Cohen's kappa).
AGREEMENT, NEIGHBOURS_SHARE = (0.3, 0.75), (0.0, 0.9)
SEED_VARIANCE, SEED_SHARPNESS, NAME_WEIGHT = 30.0, 2, 2
VARIANCE, SHRINKAGE, SHARPNESS, LABELLED_WEIGHT = 0.02, 5.0, 3, 5
CLEARLY_HARDER = 3  # standard errors


@dataclass(frozen=True)
class FewShot:
    """A semi-supervised learner on frozen states, of which the first rows are the labelled ones."""

    states: np.ndarray  # [texts, H]
    labels: np.ndarray  # [labelled, C]: probabilities
    names: np.ndarray  # [C, H]: directions from the texts' centre, or [0, H] if they are not used
    neighbours: sparse.csr_array  # [texts, texts]; each row sums to 1

    @classmethod
    def of(cls, states: np.ndarray, labels: np.ndarray, names: np.ndarray) -> Self:
        """Build the neighbour graph. `names` has the encoder's state for each label's name."""
        graph = _neighbour_graph(directions(states, states.mean(0)))
        return cls(states, labels, label_vectors(names, states), graph)

    def with_names_if_they_help(self, folds: Sequence[np.ndarray]) -> Self:
        """This learner with or without the labels' names, whichever has less loss on the `folds`.

        A name such as `7` or `queue_b` misleads.
        """

        def loss(learner: FewShot) -> float:
            logits = [learner.seed_logits(self.rows_outside(fold), fold) for fold in folds]
            held = self.labels[np.concatenate(folds)]
            return _targets(held, np.ones(len(held))).loss(np.concatenate(logits))[0]

        return min(self, replace(self, names=self.names[:0]), key=loss)

    def has_harder_rows(self, folds: Sequence[np.ndarray]) -> bool:
        """Whether the labelled rows are closer calls than the texts, as those of `suggest` are.

        The seed head judges, since the last one has learned the texts and is surer of those.
        """
        of_rows, of_texts = [], []
        for fold in folds:
            found = margins(self.seed_logits(self.rows_outside(fold)))
            of_rows.append(found[fold])
            of_texts.append(found[len(self.labels) :])
        rows, texts = np.concatenate(of_rows), np.stack(of_texts)
        error = texts.std() * np.sqrt(1 / len(rows) + 1 / texts.shape[1])
        return bool(texts.mean() - rows.mean() > CLEARLY_HARDER * error)

    def rows_outside(self, fold: np.ndarray | Sequence[int] = ()) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.labels)), fold)

    def seed_logits(self, rows: np.ndarray, texts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Logits for the `texts`, from a head fitted only to the labelled `rows` and the names."""
        centre = self.states.mean(0)
        features = np.r_[directions(self.states[rows], centre), self.names]
        weights = np.r_[np.ones(len(rows)), np.full(len(self.names), NAME_WEIGHT)]
        targets = _balanced(np.r_[self.labels[rows], self._one_hot], weights)
        return fit_linear(features, targets, SEED_VARIANCE)(directions(self.states[texts], centre))

    def head(self, held_out: np.ndarray | Sequence[int] = ()) -> Linear:
        """Fit a head on the raw states of all texts and names, leaving out the `held_out` rows."""
        rows, centre = self.rows_outside(held_out), self.states.mean(0)
        guessed = self.propagated(rows)[len(self.labels) :] ** SHARPNESS
        # The names are directions, so they are placed as far from the centre as the texts are.
        radius = np.linalg.norm(self.states - centre, axis=1).mean()
        known = np.r_[self.states[rows], centre + radius * self.names]
        values = np.r_[self.labels[rows], self._one_hot, guessed / guessed.sum(1, keepdims=True)]
        weights = np.r_[np.full(len(known), LABELLED_WEIGHT), np.ones(len(guessed))]
        features = np.r_[known, self.states[len(self.labels) :]].astype(np.float32)
        return fit_whitened(features, _balanced(values, weights), VARIANCE, SHRINKAGE)

    def propagated(self, rows: np.ndarray) -> np.ndarray:
        """`[texts, C]`: probabilities. The labelled `rows` keep their own."""
        seed = special.softmax(SEED_SHARPNESS * self.seed_logits(rows), 1).astype(np.float32)
        seed[rows] = self.labels[rows]
        share = float(np.interp(self._agreement(seed.argmax(1)), AGREEMENT, NEIGHBOURS_SHARE))
        current = seed
        for _ in range(ROUNDS):
            current = share * (self.neighbours @ current) + (1 - share) * seed
            current[rows] = seed[rows]
        return current

    @property
    def _one_hot(self) -> np.ndarray:
        return np.eye(len(self.names), self.labels.shape[1], dtype=np.float32)

    def _agreement(self, answers: np.ndarray) -> float:
        """Cohen's kappa between each text's answer and its neighbours'."""
        edges = self.neighbours.tocoo()
        observed = edges.data[answers[edges.row] == answers[edges.col]].sum() / len(answers)
        chance = np.square(np.bincount(answers) / len(answers)).sum()
        return float((observed - chance) / max(1 - chance, 1e-9))


def _neighbour_graph(texts: np.ndarray) -> sparse.csr_array:
    """The row-normalised nearest-neighbour graph of unit vectors. Mutual neighbours weigh most."""
    nearest = nearest_others(texts, NEIGHBOURS)[0]
    edges = np.arange(len(texts)).repeat(nearest.shape[1]), nearest.ravel()
    near = sparse.csr_array((np.ones(len(edges[0]), np.float32), edges), (len(texts),) * 2)
    graph = near * near.T + ONE_SIDED_WEIGHT * (near + near.T)
    return sparse.csr_array(sparse.diags_array(1 / graph.sum(1).clip(1e-9)) @ graph)


def _targets(values: np.ndarray, weights: np.ndarray) -> LinearTargets:
    return LinearTargets("softmax", values.astype(np.float32), weights[:, None].astype(np.float32))


def _balanced(values: np.ndarray, weights: np.ndarray) -> LinearTargets:
    """Targets in which each label weighs the same, or common ones would take over the texts."""
    totals = weights @ values
    return _targets(values, weights * (values @ (totals.mean() / totals.clip(1))))
