"""Predictors whose forward pass yields their own Shapley values."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from skshapley.neural.shapnet_base import BaseShapNet, column_deviations
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


class ShapNetRegressor(RegressorMixin, BaseShapNet):
    """A neural regressor that computes its own baseline Shapley values (Wang et al., 2021).

    It is a model to train, not an explainer of other models. Training needs the ``torch`` extra.

    Parameters
    ----------
    depth : int or "auto", default=1
        1 is the shallow network: a sum of modules on pairs of features, whose values are its exact
        baseline Shapley values. More layers pair feature ``i`` with ``i XOR 2**layer``; their
        values add up, but are approximate. ``"auto"`` is ``log2(n_features)``, rounded up, and at
        least 2.
    hidden_layer_sizes : sequence of int, default=(16,)
        Widths of the ReLU layers inside each module.
    n_channels : int, default=8
        The length of each feature's vector between the layers of a deep network.
    pairs : list of (column, column), optional
        The modules of the shallow network, by name or position; all pairs by default. A column
        in no pair gets a module of its own.
    baseline : {"mean", "median"}, scalar, row or dict, default="mean"
        What an absent feature equals, as in :class:`skshapley.removal.Baseline`.
    learning_rate : float, default=0.005
        AdamW's first step size, halved on a plateau.
    weight_decay : float, default=0.01
        AdamW's decay of the weights.
    batch_size : int or "auto", default="auto"
        Rows per step. ``"auto"`` is a sixteenth of the rows, from 32 to 256.
    max_epochs : int, default=200
        The most passes over the rows.
    patience : int, default=10
        Training stops after this many epochs without a gain, and keeps the best epoch.
    validation_fraction : float, default=0.1
        The share of the distinct rows held out to judge epochs. If that is fewer than five rows,
        none is held out and the training rows judge.
    device : str or torch.device, default="cpu"
        Where to train. The result is stored as arrays, and used with NumPy alone.
    random_state : int, RandomState or Generator, optional
        Seeds all of training. PyTorch's global generator is neither read nor changed.
    verbose : int, default=0
        Show a progress bar over epochs if positive.

    Attributes
    ----------
    baseline_ : ndarray of shape (n_features,)
        The row that absent features take their values from.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output at the baseline.
    weights_ : list of ndarray
        The modules' weights, then the base value.
    validation_losses_ : ndarray of shape (n_epochs,)
        The loss on held-out rows, after each epoch.
    feature_importances_ : ndarray of shape (n_features,)
        The mean absolute value over the training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.
    n_outputs_ : int
        The number of targets.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import ShapNetRegressor
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> model = ShapNetRegressor(max_epochs=20, random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> explanation = model.explain(X[:5])
    >>> np.allclose(explanation.values.sum(axis=1) + model.base_value_, model.predict(X[:5]))
    True
    """

    def _learn_targets(self, y: Array, weights: Array) -> Array:
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        self.n_outputs_ = targets.shape[1]
        return targets

    def _output_scale(self, targets: Array, weights: Array) -> tuple[Array, Array]:
        varies = (targets != targets[0]).any(axis=0)
        return weights @ targets, np.where(varies, column_deviations(targets, weights), 1e-6)

    def _loss(self, scores: Any, targets: Any) -> Any:
        return (scores - targets).square().mean(1)

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._scores(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class ShapNetClassifier(ClassifierMixin, BaseShapNet):
    """A neural classifier that computes the Shapley values of its logits (Wang et al., 2021).

    It is a model to train, not an explainer of other models. With two classes there is one logit,
    that of ``classes_[1]``. Training needs the ``torch`` extra.

    Parameters
    ----------
    depth : int or "auto", default=1
        1 is the shallow network: a sum of modules on pairs of features, whose values are its exact
        baseline Shapley values. More layers pair feature ``i`` with ``i XOR 2**layer``; their
        values add up, but are approximate. ``"auto"`` is ``log2(n_features)``, rounded up, and at
        least 2.
    hidden_layer_sizes : sequence of int, default=(16,)
        Widths of the ReLU layers inside each module.
    n_channels : int, default=8
        The length of each feature's vector between the layers of a deep network.
    pairs : list of (column, column), optional
        The modules of the shallow network, by name or position; all pairs by default. A column
        in no pair gets a module of its own.
    baseline : {"mean", "median"}, scalar, row or dict, default="mean"
        What an absent feature equals, as in :class:`skshapley.removal.Baseline`.
    learning_rate : float, default=0.005
        AdamW's first step size, halved on a plateau.
    weight_decay : float, default=0.01
        AdamW's decay of the weights.
    batch_size : int or "auto", default="auto"
        Rows per step. ``"auto"`` is a sixteenth of the rows, from 32 to 256.
    max_epochs : int, default=200
        The most passes over the rows.
    patience : int, default=10
        Training stops after this many epochs without a gain, and keeps the best epoch.
    validation_fraction : float, default=0.1
        The share of the distinct rows held out to judge epochs. If that is fewer than five rows,
        none is held out and the training rows judge.
    device : str or torch.device, default="cpu"
        Where to train. The result is stored as arrays, and used with NumPy alone.
    random_state : int, RandomState or Generator, optional
        Seeds all of training. PyTorch's global generator is neither read nor changed.
    verbose : int, default=0
        Show a progress bar over epochs if positive.

    Attributes
    ----------
    baseline_ : ndarray of shape (n_features,)
        The row that absent features take their values from.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output at the baseline.
    weights_ : list of ndarray
        The modules' weights, then the base value.
    validation_losses_ : ndarray of shape (n_epochs,)
        The loss on held-out rows, after each epoch.
    feature_importances_ : ndarray of shape (n_features,)
        The mean absolute value over the training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_outputs_ : int
        The number of logits.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skshapley import ShapNetClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ShapNetClassifier(max_epochs=20, random_state=0).fit(X, y)
    >>> model.explain(X[:5]).values.shape
    (5, 4, 3)
    """

    def _learn_targets(self, y: Array, weights: Array) -> Array:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has one class, {listing(self.classes_)}, among the rows of positive weight. "
                "A classifier needs at least two."
            )
        self.n_outputs_ = len(self.classes_) if len(self.classes_) > 2 else 1
        return codes[:, None].astype(np.float64)

    def _output_scale(self, targets: Array, weights: Array) -> tuple[Array, Array]:
        return np.zeros(self.n_outputs_), np.ones(self.n_outputs_)

    def _loss(self, scores: Any, targets: Any) -> Any:
        from torch.nn import functional

        if self.n_outputs_ > 1:
            return functional.cross_entropy(scores, targets[:, 0].long(), reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")[:, 0]

    def decision_function(self, X: Any) -> Array:
        """The logits, which :meth:`explain` splits.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        return self._scores(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        logits = self._scores(X)
        return softmax(logits, axis=1) if logits.ndim > 1 else expit(np.c_[-logits, logits])

    def predict(self, X: Any) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        logits = self._scores(X)
        return self.classes_[logits.argmax(axis=1) if logits.ndim > 1 else (logits > 0) * 1]
