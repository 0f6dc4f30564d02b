"""Which pixels make a digit? Usage: python examples/digit_pixels.py [picture.png]

Each of the 64 pixels is a segment, and a removed pixel is blank. Those that are blank already get
exactly 0. With order=1 on a grid, solver="connected" gives the same values as "local".
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from skshapley import ImageShapley


def main(picture=None):
    digits = load_digits()
    chosen = np.isin(digits.target, [3, 8])
    images, y = digits.images[chosen], digits.target[chosen]
    model = SVC().fit(images[3:].reshape(-1, 64), y[3:])

    options = {
        "sampled": {"budget": 1000, "random_state": 0},
        "local": {"solver": "local", "outside": "present"},
    }
    found = {
        name: ImageShapley(model, segments=(8, 8), fill=0, **own).fit().explain(images[:3])
        for name, own in options.items()
    }
    for name, explanation in found.items():
        alike = explanation.to_long()["value"].corr(found["sampled"].to_long()["value"])
        calls = max(item.n_evaluations for item in explanation)
        print(f"{name}: up to {calls} calls per image, correlation {alike:.2f} with the sampled")
    if picture:
        draw(found.values()).savefig(picture, dpi=70)


def draw(explanations):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 3, figsize=(15, 8.6), layout="constrained")
    for row, explanation in zip(axes, explanations, strict=True):
        for ax, item in zip(row, explanation, strict=True):
            item.plot(ax=ax)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
