"""The error of an explainer that cannot read a model."""


class UnsupportedModelError(TypeError, ValueError):
    """The model, or a step in front of it, is not one that this explainer can explain exactly.

    The message names the cause and an explainer that does apply. It is both a ``TypeError`` and a
    ``ValueError``, since the cause may be the model's class or only one of its settings.
    """
