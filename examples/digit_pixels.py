"""Which pixels make a digit? Usage: python examples/digit_pixels.py [picture.png]

The 64 pixels lie on an 8 x 8 grid, and a removed pixel is blank. With order=1 on a grid,
ConnectedShapley gives the same values as LocalShapley.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from skshapley import KernelShapley, LocalShapley
from skshapley.removal import Baseline


def main(picture=None):
    X, y = load_digits(return_X_y=True)
    X, y = X[np.isin(y, [3, 8])], y[np.isin(y, [3, 8])]
    model, images = SVC().fit(X[4:], y[4:]), X[:4]

    on_grid = {"removal": Baseline(0), "graph": (8, 8), "order": 1}
    explainers = {
        "KernelShapley": KernelShapley(model, removal=Baseline(0), budget=1000, random_state=0),
        "Local, outside absent": LocalShapley(model, **on_grid),
        "Local, outside present": LocalShapley(model, outside="present", **on_grid),
    }
    found = {name: each.fit(X).explain(images) for name, each in explainers.items()}
    for name, explanation in found.items():
        alike = np.corrcoef(explanation.values.ravel(), found["KernelShapley"].values.ravel())[0, 1]
        rows = explanation.n_evaluations.max()
        print(f"{name}: {rows} model rows per image, correlation {alike:.2f} with KernelShapley")
    if picture:
        draw(images, found).savefig(picture, dpi=80)


def draw(images, found):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(len(images), len(found) + 1, figsize=(7.5, 6), layout="constrained")
    limit = max(np.abs(explanation.values).max() for explanation in found.values())
    for i, row in enumerate(axes):
        row[0].imshow(images[i].reshape(8, 8), cmap="gray_r")
        for ax, explanation in zip(row[1:], found.values(), strict=True):
            values = explanation.values[i].reshape(8, 8)
            shown = ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
    for ax, title in zip(axes[0], ["Image", *found], strict=True):
        ax.set_title(title.replace(", ", ",\n"), fontsize=10)
    figure.colorbar(
        shown, ax=axes, shrink=0.7, label="towards 3  ←  decision function  →  towards 8"
    )
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
