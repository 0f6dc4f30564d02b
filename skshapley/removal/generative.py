"""Absent features are drawn from a learned model of the data."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from skshapley.models.problem import Problem
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.draws import DrawnGames, Filler, check_draws, normal_draws
from skshapley.removal.weights import fit_on_background
from skshapley.tables import Table, as_table
from skshapley.utils.persistence import public
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count


@public
class Generative(BaseRemoval):
    """Draw absent features from a generative model (Frye et al., 2021)."""

    def __init__(self, sampler: Any = None, n_draws: int = 1024) -> None:
        self.sampler = sampler
        self.n_draws = n_draws

    def learn(self, problem: Problem) -> Self:
        check_draws(self.n_draws)
        if hasattr(self.sampler, "fit") and hasattr(self.sampler, "sample"):
            self.sampler_ = fit_on_background(self.sampler, problem)
        elif callable(self.sampler):
            self.sampler_ = self.sampler
        return self

    def games(self, problem: Problem) -> GameFactory:
        sample = getattr(self.sampler_, "sample", self.sampler_)
        width = getattr(self.sampler_, "n_noise_", problem.background.n_columns)
        return SamplerGames(problem, sample, check_count(width, "sampler.n_noise_"), self.n_draws)


class SamplerGames(DrawnGames):
    """Games of the user's ``sample(X, mask, noise)``."""

    def __init__(
        self, problem: Problem, sample: Callable[..., Any], n_noise: int, n_draws: int
    ) -> None:
        self.sample = sample
        self.noise = normal_draws(n_draws, n_noise, problem.seed)
        super().__init__(problem, n_draws)

    def filler(self, rows: Table) -> Filler:
        def fill(games: Array, parts: Array, masks: Array) -> Any:
            given = rows.take(np.repeat(games, len(parts)))
            masks = np.broadcast_to(masks, (len(games), *masks.shape[1:]))
            noise = self.noise[np.tile(parts, len(games))]
            drawn = self.sample(given.native, masks.reshape(len(given), -1).copy(), noise)
            return as_table(drawn).native

        return fill
