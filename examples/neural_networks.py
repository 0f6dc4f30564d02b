"""Explain a perceptron behind its preprocessing, and measure how far each method is from exact.

Usage: python examples/neural_networks.py. With PyTorch, FastShapley and a ShapNet run too.
"""

from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import DASPShapley, DeepShapley, ExactShapley, FastShapley, ShapNetClassifier


def main():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y == 1, random_state=0)
    network = MLPClassifier(hidden_layer_sizes=(16, 16), solver="lbfgs", alpha=1, random_state=0)
    model = make_pipeline(StandardScaler(), network.set_params(max_iter=1000)).fit(X_train, y_train)

    game = {"removal": "baseline", "response": "raw"}  # the logit, against the average wine
    exact = ExactShapley(model, **game).fit(X_train).transform(X_test)
    explainers = {
        "DeepLIFT, Rescale": DeepShapley(model, **game),
        "DeepLIFT, RevealCancel": DeepShapley(model, rule="reveal_cancel", **game),
        "DASP": DASPShapley(model, **game),
    }
    if find_spec("torch"):
        explainers["FastSHAP"] = FastShapley(model, max_epochs=15, random_state=0, **game)
    for name, explainer in explainers.items():
        values = explainer.fit(X_train).transform(X_test)
        error = np.linalg.norm(values - exact) / np.linalg.norm(exact)
        print(f"{name:24}{error:6.1%} from the exact values")

    if find_spec("torch"):
        shapnet = ShapNetClassifier(max_epochs=30, random_state=0).fit(X_train, y_train)
        accuracies = shapnet.score(X_test, y_test), model.score(X_test, y_test)
        print("\nAccuracy of a ShapNet {:.1%}, of the perceptron {:.1%}".format(*accuracies))
        print("The ShapNet's own exact values for one wine:")
        print(shapnet.explain(X_test[:1]).top(3).to_string(index=False))


if __name__ == "__main__":
    main()
