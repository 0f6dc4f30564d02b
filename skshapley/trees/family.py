"""Tree ensembles as a model family. The engines, and numba, are imported once one is built."""

from collections import defaultdict
from functools import partial

import numpy as np

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.engines.families import Family, Request, Term
from skshapley.engines.terms import TermEngine
from skshapley.models.agreement import refusing_on_failure
from skshapley.models.composition import Member
from skshapley.models.members import member_response
from skshapley.models.response import Response
from skshapley.models.steps import transformed
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.trees.readers import TreeEnsemble, has_trees, read_trees
from skshapley.trees.readers.nodes import projected, weighted_sum
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


def _read(whole: Response, members: list[Member], mapper: ColumnMapper) -> list[Term]:
    """One term for members that have the same steps and equally wide leaves."""
    alike = defaultdict(list)
    for member in members:  # models first: to refuse one takes less time than to test its steps
        sample = transformed(member.steps, mapper.sample)
        with refusing_on_failure(member.model):
            ensemble = read_trees(member.model, sample)
        weighted = projected(ensemble, member.weights)
        apart = id(member) if ensemble.combinations else None
        alike[*map(id, member.steps), weighted.value.shape[1], apart].append((member, weighted))
    terms = []
    for pairs in alike.values():
        own, parts = map(list, zip(*pairs, strict=True))
        ensemble = parts[0] if len(parts) == 1 else weighted_sum(parts, np.ones(len(parts)))
        response = member_response(whole, own, steps=own[0].steps)
        build = partial(_build, ensemble, response, own[0].weights)
        terms.append(Term(response, [mapper.read(own[0].steps)], build, shares=True))
    return terms


def _build(
    ensemble: TreeEnsemble,
    response: Response,
    weights: Array,
    request: Request,
    maps: list[Preprocessing],
) -> list[TermEngine]:
    """``weights`` are still to be applied to the ensemble's combinations."""
    from skshapley.trees.catboost.engine import CombinationEngine
    from skshapley.trees.engine import TreeEngine
    from skshapley.trees.forest import Forest
    from skshapley.trees.kernels.descent import MAX_SLOTS
    from skshapley.trees.mixed_columns import shared_trees
    from skshapley.trees.sampled import SampledTrees

    (columns,), references, combinations = maps, request.references, ensemble.combinations
    d, budget, n_jobs = request.n_players, request.budget, request.n_jobs
    used = ensemble.source if combinations is None else np.r_[ensemble.source, combinations.columns]
    if references is None:
        _check_path_dependent(ensemble, type(response.model).__name__, columns, used)
        return [TreeEngine.of(Forest(ensemble, columns), d, None, n_jobs)]
    if np.isin(used, list(columns.shared)).any():
        return [shared_trees(ensemble, columns, request)]
    forest, engines = Forest(ensemble, columns), list[TermEngine]()
    if budget and budget < len(references[0]) and 0 < forest.n_slots <= MAX_SLOTS:
        seed = request.problem.seed, request.place
        engines.append(SampledTrees(forest, d, *references, budget, request.tol, seed))
    else:
        engines.append(TreeEngine.of(forest, d, references, n_jobs))
    if combinations is not None:
        engines.append(CombinationEngine(combinations, weights, columns, d, *references))
    return engines


def _check_path_dependent(
    ensemble: TreeEnsemble, name: str, preprocessing: Preprocessing, used: Array
) -> None:
    tested = preprocessing.tested
    places = [place for j, place in preprocessing.tested_columns().items() if j in used]
    unknown = [tested.names[p] for p in places if not tested.probe.reads[p]] if tested else []
    if np.isnan(ensemble.cover).any():
        cause = "did not store the training weight of its nodes, which path-dependent values need"
    elif ensemble.combinations is not None:
        cause = "splits on combinations of columns, which training with max_ctr_complexity=1 avoids"
    elif preprocessing.imputations or np.isin(used, list(preprocessing.shared)).any():
        cause = "splits on mixed columns, which only mixed_columns='keep' can follow here"
    elif unknown:
        cause = (
            f"splits on {listing(unknown)}, which never changed in the rows given to fit, and so "
            "belong to no known feature. Fit on more rows, or declare them in column_map"
        )
    else:
        return
    raise UnsupportedModelError(f"This {name} {cause}. Or use InterventionalTreeShapley.")


TREES = Family("made of trees", lambda member: has_trees(member.model), _read)
