"""The other tree explainers, each given the whole background and one thread."""

import multiprocessing
import os
import sys
import warnings
from importlib import import_module
from statistics import median

from tree_workloads import seconds

LONGEST_RUN = 120  # seconds


def woodelf(model, rows, background, interactions):
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, background)
    method = explainer.shap_interaction_values if interactions else explainer.shap_values
    return method(rows, verbose=False)


def shap(model, rows, background, interactions):
    from shap import TreeExplainer, maskers

    if background is None:
        explainer = TreeExplainer(model)
    elif interactions:
        raise NotImplementedError("shap has no interventional interactions")
    else:
        explainer = TreeExplainer(model, maskers.Independent(background, len(background)))
    if interactions:
        return explainer.shap_interaction_values(rows)
    return explainer.shap_values(rows, check_additivity=False)


def shapiq(model, rows, background, interactions):
    from shapiq import TreeExplainer

    options = {"max_order": 2, "index": "SII"} if interactions else {}
    if background is not None:
        options |= {"mode": "interventional", "reference_dataset": background.to_numpy()}
    # Its other backend is Woodelf, which is timed itself. It explains one class at a time.
    return [
        TreeExplainer(model, backend="shapiq", class_index=k, **options).explain_X(rows.to_numpy())
        for k in getattr(model, "classes_", [None])
    ]


def xgboost(model, rows, background, interactions):
    from xgboost import DMatrix

    if background is not None:
        raise NotImplementedError("XGBoost has only path-dependent values")
    kind = "pred_interactions" if interactions else "pred_contribs"
    return model.get_booster().predict(DMatrix(rows), **{kind: True})


PEERS = {"Woodelf": woodelf, "shap": shap, "shapiq": shapiq, "XGBoost": xgboost}


def time_peers(workload, repeats):
    """Each peer's median time, and a line about each. A peer is stopped once it has lost."""
    for module in ("shap", "shapiq", "woodelf"):
        import_module(module)  # before the forks, and so not timed
    order = list(PEERS)
    if "Forest" in workload.kind:  # the likely winner first, so that the others are stopped early
        order = (
            ["shapiq", "shap", "Woodelf"]
            if workload.n_rows < 1000
            else ["shap", "shapiq", "Woodelf"]
        )
    times, notes = {}, {}
    for name in order:
        limit = 1.25 * min(times.values()) if times else LONGEST_RUN
        runs = _run_in_child(PEERS[name], workload, repeats, limit)
        if runs is None:
            continue
        if runs:
            times[name] = median(runs)
        notes[name] = f"{times[name]:.2f}" if runs else f"> {limit:.1f}"
    return times, notes


def _run_in_child(peer, workload, repeats, limit):
    """The times of the runs; none if the first is too slow, and None if the peer cannot do it."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    problem = (*workload.load(), workload.interactions)
    child = context.Process(target=_report_times, args=(peer, problem, repeats, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(limit):
            return []
        return [receiver.recv() for _ in range(repeats)]
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def _report_times(peer, problem, repeats, sender):
    warnings.simplefilter("ignore")
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(silence, stream.fileno())
    for _ in range(repeats):
        sender.send(seconds(peer, *problem))
