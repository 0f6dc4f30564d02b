"""Choosing the method from the model."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from skshapley.column_map.batches import BatchEffectError
from skshapley.engines.base import Engine
from skshapley.engines.families import family_of
from skshapley.engines.games import count_players
from skshapley.explainers.additive import AdditiveShapley
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import Fit
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.model_specific import ModelSpecificMixin, map_options
from skshapley.explainers.exact import ExactShapley
from skshapley.explainers.kernel import KernelShapley
from skshapley.explainers.linear import LinearShapley
from skshapley.explainers.product_kernel import ProductKernelShapley
from skshapley.explainers.tree import InterventionalTreeShapley
from skshapley.games.exact import MAX_PLAYERS
from skshapley.games.sampling.budget import enumeration_budget
from skshapley.models.agreement import refusing_on_failure
from skshapley.models.composition import Composition
from skshapley.models.heads import Activation
from skshapley.models.members import take_apart
from skshapley.models.problem import Problem
from skshapley.models.scales import default_scale
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import PREDICTING, unwrap
from skshapley.removal import Gaussian
from skshapley.removal.base import BaseRemoval
from skshapley.utils.persistence import VERSION_KEY
from skshapley.utils.typing import Seed
from skshapley.utils.validation import check_number, count_or_auto

Explainer = TypeVar("Explainer", bound=BaseExplainer)

# The explainers that read models, each of which may also read the families of those before it.
_READERS: list[type[ModelSpecificMixin]] = [
    LinearShapley,
    InterventionalTreeShapley,
    AdditiveShapley,
    ProductKernelShapley,
]
_SHARED = (
    "estimator_",
    "n_features_in_",
    "feature_names_in_",
    "_background",
    "_weights",
    "_seed",
    "_row_shape",
    "batch_size",  # a model that is read may still be called, for its mixed columns
)


class AutoShapley(InteractionsMixin, LossMixin):
    """The best explainer for a model, chosen in ``fit`` and shown in ``explainer_``.

    It is the first of these that can answer the question asked: :class:`LinearShapley`,
    :class:`InterventionalTreeShapley`, :class:`AdditiveShapley`, :class:`ProductKernelShapley`,
    :class:`ExactShapley` if enumeration fits the budget, and :class:`KernelShapley`.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        The most model rows to evaluate per explained row. It is passed on to a method that samples.
    tol : float, optional
        Where values are sampled, stop a row once none of its standard errors is above this, and
        warn about rows that run out of budget first.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` goes by the final model alone: its own score, such as a
        margin, decision function or linear predictor, else its probability, else its prediction.
    target : class label or int, optional
        The one output to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds a method that samples.
    batch_size : int, optional
        The most rows in one call of the model, for a method that calls it.
    mixed_columns : {"share", "keep", "raise"}, default="share"
        What to do with a column that a step makes from several inputs: share its effect among
        them, exactly where that is cheap and otherwise by sampling; explain it as a feature of its
        own; or refuse it.
    column_map : dict of {model column: input or inputs}, optional
        What testing the steps cannot see. A complete map also makes single rows cheap.
    probe_budget : int or "auto", default="auto"
        Mixed rows per call on which steps are tested, where nothing can be proved of them.

    Attributes
    ----------
    explainer_ : explainer
        The chosen explainer, fitted.
    reason_ : str
        Why it was chosen, and what stood in the way of a faster or exact one.
    column_map_ : DataFrame
        That of a linear or tree explainer.
    estimator_ : estimator
        The explainer's own trained copy of the model.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.svm import SVR
    >>> from skshapley import AutoShapley
    >>> X, y = load_diabetes(return_X_y=True)
    >>> [type(AutoShapley(model).fit(X, y).explainer_).__name__ for model in (Ridge(), SVR())]
    ['LinearShapley', 'ProductKernelShapley']
    """

    _added: ClassVar[dict[str, Any]] = {
        **ModelSpecificMixin._added,
        "batch_size": None,
        "tol": None,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        tol: float | None = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        mixed_columns: str = "share",
        column_map: Any = None,
        probe_budget: int | str = "auto",
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.budget = budget
        self.tol = tol
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
        self.batch_size = batch_size
        self.mixed_columns = mixed_columns
        self.column_map = column_map
        self.probe_budget = probe_budget

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        chosen = state.get("explainer_")
        if chosen is not None:
            self.reason_ = state.get("reason_", f"{type(chosen).__name__} was chosen in fit.")
        if (
            chosen is not None
            and state[VERSION_KEY] == 1
            and chosen._background is not self._background
        ):
            # State version 1 gave the tree explainer the reference rows as its background.
            references = chosen._background, chosen._weights
            chosen._background, chosen._weights = self._background, self._weights
            chosen._adopt(*references)

    @property
    def column_map_(self) -> Any:
        """For each of the model's columns: its ``inputs``, and ``how`` those are known."""
        self._ready()
        return self.explainer_.column_map_  # type: ignore[attr-defined]

    def _fit_method(self) -> Fit:
        self.explainer_, self.reason_ = self._choose()
        return self._rebuild()

    def _rebuild(self) -> Fit:
        return replace(self.explainer_._ready(), explainer=self._as_fitted())

    def _interaction_engine(self, fit: Fit) -> Engine:
        """The chosen explainer's; where it has none, those of calling the model."""
        try:
            return fit.chosen._interaction_engine(fit)
        except UnsupportedModelError:
            if fit.engine.kept:
                raise
        called = self._choose_agnostic(fit.problem.response.scale, "")[0]
        return called._interaction_engine(called._ready())

    def _choose(self) -> tuple[BaseExplainer, str]:
        count_or_auto(self.budget, "budget")
        map_options(self)
        if self.tol is not None:
            check_number(self.tol, "tol, unless it is None,")
        removal, scale = self._fresh_removal(), self.response
        try:
            if scale == "auto":
                scale = self._own_scale()
            return self._choose_reader(removal, scale)
        except BatchEffectError:
            raise
        except UnsupportedModelError as error:
            obstacle = re.split(r"\.\s|, and this explainer", str(error))[0].rstrip(".")
        return self._choose_agnostic(scale, obstacle)

    def _own_scale(self) -> str:
        """What ``"auto"`` stands for, which no step and no removal has a say in."""
        model = unwrap(self.estimator_, PREDICTING)[1]
        with suppress(UnsupportedModelError), refusing_on_failure(self.estimator_):
            problem = self._candidate(LinearShapley)._make_problem()
            composition = take_apart(problem)
            # The probabilities of a Gaussian process take more than its latent mean.
            is_cut_off = problem.response.link is None and default_scale(model) == "probability"
            if not composition.heads and _reader_of(composition) and not is_cut_off:
                return "raw"
        return "raw" if hasattr(model, "decision_function") else default_scale(model)

    def _choose_reader(self, removal: BaseRemoval, scale: str) -> tuple[BaseExplainer, str]:
        if not removal.has_references and type(removal) is not Gaussian:
            raise UnsupportedModelError(f"{type(removal).__name__} removal has no shortcut.")
        with refusing_on_failure(self.estimator_):  # a fault of the request recurs on calling it
            problem = self._candidate(LinearShapley, scale)._make_problem()
        composition = take_apart(problem)
        chosen: Any = self._candidate(_reader_of(composition), scale)
        if removal.has_references:
            chosen.budget = self._draws(problem) if composition.heads else "auto"
        engine = chosen._fit_background()._engine
        if _mixes(engine) and not engine.is_exact and chosen.budget == "auto" != self.budget:
            chosen.budget = self._draws(problem)
            chosen._fit_background()
        kind = chosen._families[0].description
        if composition.heads and isinstance(composition.heads[0], Activation):
            kind += " up to its hidden layer"
        how = self._how(chosen, bool(composition.heads))
        return chosen, f"{type(chosen).__name__} reads this model, which is {kind}, and {how}."

    def _how(self, chosen: Any, has_head: bool) -> str:
        """How exact a reader is, and what the user can do about it."""
        engine, unit = chosen._engine, chosen._problem.response.unit
        if engine.is_exact:
            gaps = ", except in rows with gaps" * any(own.imputations for _, own in engine.maps)
            return f"explains its {unit} exactly{gaps}"
        how, advice = f"samples its {unit}", "A larger budget, or a tol, lowers the error"
        if _mixes(engine):
            return (
                f"{how}, since a step makes one column from several. {advice}. With "
                "mixed_columns='keep' such a column is a feature of its own, which is far faster"
            )
        if not has_head and not engine.n_draws:
            return f"explains its {unit} closely. A tol lowers the error"
        if engine.n_draws:
            how += f" from up to {engine.n_draws:,} background rows per explained row"
        if self.budget != chosen.budget != "auto":
            how += f", which score about the {self.budget:,} rows of budget"
        with suppress(UnsupportedModelError):
            raw = self._candidate(LinearShapley, "raw")._make_problem()
            if has_head and not take_apart(raw).heads:
                advice = f"With response='raw', the {raw.response.unit}, it is far faster"
        return f"{how}. {advice}"

    def _draws(self, problem: Problem) -> int | str:
        """A budget in model rows, as the walks that score as many, or that enumerate too."""
        if isinstance(self.budget, str):
            return self.budget
        d, n_parts = len(problem.players), len(problem.weights)
        if enumeration_budget(d, n_parts) <= self.budget:
            return max(8, self.budget)
        return max(8, self.budget // (2 * max(1, d - 1)))

    def _choose_agnostic(self, scale: str, obstacle: str) -> tuple[BaseExplainer, str]:
        sampler = self._candidate(KernelShapley, scale)._fit_background()
        problem, games = sampler._problem, sampler._ready().called_games()
        n_players = count_players(problem, games)
        needed = enumeration_budget(n_players, len(games.weights), games.cost)
        why = f"by calling the model, which cannot be read: {obstacle}."
        if n_players <= MAX_PLAYERS and needed <= sampler.budget_:
            exact = self._candidate(ExactShapley, scale)._fit_background()
            return exact, f"ExactShapley enumerates the {problem.response.unit} {why}"
        return sampler, (
            f"KernelShapley samples the {problem.response.unit} {why} Each row takes up to "
            f"{sampler.budget_:,} model rows; set tol to stop sooner, or budget to go further."
        )

    def _candidate(self, kind: type[Explainer], scale: str = "auto") -> Explainer:
        """An explainer of this kind that shares the parameters, model, background and seed."""
        candidate = kind(self.estimator_)  # type: ignore[call-arg]
        names = candidate.get_params(deep=False).keys() - {"estimator"}
        for name in vars(self).keys() & {*names, *_SHARED}:
            setattr(candidate, name, getattr(self, name))
        candidate.response = scale
        return candidate


def _mixes(engine: Engine) -> bool:
    return any(own.shared or own.imputations for _, own in engine.maps)


def _reader_of(composition: Composition) -> type[ModelSpecificMixin]:
    """The last explainer whose own family has a member: ``Nystroem`` is more than a step."""
    for member in composition.members:
        if not family_of(member, _READERS[-1]._families):
            name = type(member.model).__name__
            raise UnsupportedModelError(f"no exact method is known for {name}.")
    members = composition.members
    return [kind for kind in _READERS if any(map(kind._families[0].accepts, members))][-1]
