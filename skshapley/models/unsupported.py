"""The error of an explainer that cannot read a model."""


class UnsupportedModelError(TypeError, ValueError):
    """The model, or a step in front of it, is not one that this explainer can explain exactly.

    The message names the cause and an explainer that does apply. It is both a ``TypeError`` and a
    ``ValueError``, since the cause may be the model's class or only one of its settings.

    Examples
    --------
    >>> from sklearn.svm import SVR
    >>> from skshapley import LinearShapley, UnsupportedModelError
    >>> try:
    ...     LinearShapley(SVR()).fit([[0], [1]], [0, 1])
    ... except UnsupportedModelError as error:
    ...     print("KernelShapley" in str(error))
    True
    """
