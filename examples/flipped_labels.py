"""Find wrong labels in a real table. Usage: python examples/flipped_labels.py [picture.png]

The rows of the Wisconsin breast cancer table are dealt to eight sources, and two of them flip most
of their labels. KNNShapley finds the rows, and DataShapley finds the sources.
"""

import sys

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import DataShapley, KNNShapley


def main(picture=None):
    rng = np.random.default_rng(0)
    X, y = load_breast_cancer(return_X_y=True)
    train, validation, test = np.split(rng.permutation(len(y)), [240, 360])
    sources = np.array(list("ABCDEFGH")).repeat(30)
    flipped = np.isin(sources, ["C", "F"]) & (rng.random(240) < 0.8)
    labels, held_out = y[train] ^ flipped, {"X_val": X[validation], "y_val": y[validation]}
    model = make_pipeline(StandardScaler(), LogisticRegression())

    values = KNNShapley(transformer=StandardScaler()).fit(X[train], labels, **held_out).values_
    print(f"{flipped.sum()} of {len(train)} labels are flipped.")
    print(f"Low values find them with an AUC of {roc_auc_score(flipped, -values):.3f}.")
    by_source = DataShapley(model, random_state=0).fit(X[train], labels, **held_out, groups=sources)
    print(by_source.group_values_.sort_values("value").round(3))

    def accuracy(ranking, n_removed):
        kept = ranking[n_removed:]
        return model.fit(X[train[kept]], labels[kept]).score(X[test], y[test])

    counts = range(0, 101, 10)
    rankings = {
        "lowest KNNShapley value first": [np.argsort(values)],
        "at random (mean of 5)": [rng.permutation(len(train)) for _ in range(5)],
    }
    curves = {
        name: [np.mean([accuracy(ranking, n) for ranking in group]) for n in counts]
        for name, group in rankings.items()
    }
    for name, curve in curves.items():
        print(f"Test accuracy {curve[0]:.3f}; with 50 rows removed {name}, {curve[5]:.3f}.")
    if picture:
        draw(counts, curves, flipped.sum()).savefig(picture, dpi=90)


def draw(counts, curves, n_flipped):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    for (name, curve), style in zip(curves.items(), ["o-", "--"], strict=True):
        ax.plot(counts, curve, style, markersize=4, label=name)
    ax.axvline(n_flipped, color="grey", linestyle=":", label="number of flipped labels")
    ax.set(xlabel="Training rows removed", ylabel="Accuracy on a separate test set")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
