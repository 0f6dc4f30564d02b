"""Other libraries' samplers, as functions ``(predict, rows, background, coalitions, seed)``.

Each averages every coalition over the background, as its library does.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np


def shap_kernel(predict, rows, background, coalitions, seed):
    import shap

    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global generator)
    explainer = shap.KernelExplainer(predict, background)
    return explainer.shap_values(rows, nsamples=coalitions, l1_reg=0, silent=True)


def lightshap_any(method, predict, rows, background, coalitions, seed):
    from lightshap import explain_any

    rounds = coalitions // (2 * rows.shape[1])
    settings = {"how": "sampling", "max_iter": rounds, "tol": 1e-30, "random_state": seed}
    found = explain_any(predict, rows, background, method=method, verbose=False, **settings)
    return found.shap_values


def shapiq_approximator(name, settings, predict, rows, background, coalitions, seed):
    from shapiq import approximator

    def game(row, masks):
        chunks = np.array_split(masks, 1 + len(masks) // 256)
        mixed = (np.where(chunk[:, None], row, background).reshape(-1, d) for chunk in chunks)
        worth = np.concatenate([predict(chunk) for chunk in mixed]).astype(np.float64)
        return worth.reshape(len(masks), -1).mean(axis=1)

    d, values = rows.shape[1], []
    for i, row in enumerate(rows):
        method = getattr(approximator, name)(n=d, random_state=1000 * seed + i, **settings)
        found = method.approximate(coalitions, partial(game, row))
        values.append([found[(j,)] for j in range(d)])
    return np.array(values)


SHAPIQ = {
    "KernelSHAP": {"pairing_trick": True},
    "LeverageSHAP": {},
    "OddSHAP": {"tree_params": {"n_jobs": 1}},
    "PolySHAP": {"max_order": 3, "pairing_trick": True},
    "RegressionMSR": {"index": "SV"},
    "ProxySHAP": {"index": "SV", "max_order": 1},
    "SVARM": {},
    "ShaplEIG": {"show_progress": False},
}


def peers(n_features, coalitions):
    """The peers that can run at this size, by name."""
    found = {"shap": shap_kernel}
    for method in ("kernel", "permutation") if coalitions >= 2 * n_features else ():
        found[f"lightshap {method}"] = partial(lightshap_any, method)
    # PolySHAP needs a coalition for each of its terms; SVARM takes minutes on wide tables.
    fits = {"PolySHAP": n_features**3 / 6 + n_features < coalitions, "SVARM": n_features <= 50}
    # ShaplEIG refits a process after every coalition, and needs the extra shapiq[shapleig].
    fits["ShaplEIG"] = coalitions <= 64 and find_spec("botorch") is not None
    for name, settings in SHAPIQ.items():
        if fits.get(name, True):
            found[f"shapiq {name}"] = partial(shapiq_approximator, name, settings)
    return found
