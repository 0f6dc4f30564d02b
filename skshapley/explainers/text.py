"""Shapley values of the words of raw text."""

from typing import Any

from sklearn.utils import InputTags, Tags

from skshapley.explainers.base.ragged import BaseRaggedExplainer
from skshapley.explanation.ragged import RaggedExplanation, TextExplanation
from skshapley.models.ragged import copy_of_pipeline, is_transformers_pipeline
from skshapley.removal.segments.words import Words, find_spans, read_texts
from skshapley.utils.typing import Seed

_MOST_WORDS_FOR_KERNEL = 32
_PIPELINE_BATCH_SIZE = 32


class TextShapley(BaseRaggedExplainer[Words]):
    """Shapley values of the words of each text, for any model that reads strings.

    A word is removed by editing the original string, so with every word present the model sees
    the very input. What lies between words always stays. The values sum to the prediction minus
    the base value, which is the output for the text without its words.

    Parameters
    ----------
    estimator : estimator, transformers pipeline or callable
        A scikit-learn pipeline that takes strings, a text classification pipeline of
        transformers, or a function from a list of strings to a number or a row of numbers each.
        A trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    tokenizer : callable or transformers tokenizer, optional
        Finds the players: a function from a string to the ``(start, stop)`` of each, or to the
        pieces as they stand in it, or a fast tokenizer. By default they are the runs of letters,
        marks and digits, with inner apostrophes.
    mask : str, optional
        What replaces each absent word, such as ``"[MASK]"``. By default it is deleted.
    budget : int or "auto", default="auto"
        The most strings evaluated per text. ``"auto"`` is 2,048, or 32 per word if that is more,
        and refuses more than 4,096 words. A budget of ``2**n_words`` gives exact values.
    solver : str, default="auto"
        ``"kernel"`` is the default solver of :class:`KernelShapley`, and ``"adaptive"``,
        ``"least_squares"`` and ``"unbiased"`` are its others. ``"sized"`` lets a word's effect
        depend on how much of the text is present. ``"logistic"`` refines ``"kernel"`` for
        probabilities of up to 16 words, by interpolating their log-odds. ``"auto"`` is
        ``"adaptive"`` for a transformers pipeline, and otherwise ``"kernel"`` up to 32 words and
        ``"sized"`` beyond.
        ``"permutation"`` walks orders, and ``"exact"`` enumerates. ``"local"`` and
        ``"connected"`` are :class:`LocalShapley` and :class:`ConnectedShapley` on the chain of
        words; their values have no standard errors, and need not add up.
    order : int, default=2
        For ``"local"`` and ``"connected"``, how many words a neighbourhood reaches to each side.
    outside : {"absent", "present"}, default="absent"
        For those two, whether words outside the neighbourhood are removed or kept.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is the probability, else the decision function, else
        ``predict``.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models, up to 100.
    batch_size : int, optional
        The most strings in one call of the model. By default 32 for a transformers pipeline, and
        thousands for other models.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling. The seed is drawn in ``fit`` and is the same for each text, so a text's
        values do not depend on the others.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.

    Examples
    --------
    >>> from skshapley import TextShapley
    >>> def liking(texts):
    ...     return [("good" in text) - 2 * ("not good" in text) for text in texts]
    >>> (review,) = TextShapley(liking).fit().explain(["not very good!"])
    >>> review.words, review.values.round(2)
    (['not', 'very', 'good'], array([-0.33,  0.67,  0.67]))
    """

    _input, _piece, _stand_in = "text", "word", "mask"

    def __init__(
        self,
        estimator: Any,
        *,
        tokenizer: Any = None,
        mask: str | None = None,
        budget: int | str = "auto",
        solver: str = "auto",
        order: int = 2,
        outside: str = "absent",
        response: str = "auto",
        target: Any = None,
        batch_size: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.tokenizer = tokenizer
        self.mask = mask
        self.budget = budget
        self.solver = solver
        self.order = order
        self.outside = outside
        self.response = response
        self.target = target
        self.batch_size = batch_size
        self.verbose = verbose
        self.random_state = random_state

    def explain(self, X: Any) -> RaggedExplanation:
        """Explain each text.

        Parameters
        ----------
        X : list, array or Series of str
            The texts. The index of a pandas Series is kept.

        Returns
        -------
        RaggedExplanation
            A sequence with a :class:`TextExplanation` for each text.
        """
        return self._explain(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, string=True)
        return tags

    def _check_removal(self) -> None:
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise TypeError(
                f"tokenizer is a {type(self.tokenizer).__name__}. Pass a function from a string to "
                "the (start, stop) of its words, a transformers tokenizer, or None."
            )
        if not isinstance(self.mask, str | None):
            raise TypeError(
                f"mask is a {type(self.mask).__name__}. Pass the string that replaces an absent "
                "word, or None to delete it."
            )

    def _keep(self, model: Any) -> Any:
        return copy_of_pipeline(model) if is_transformers_pipeline(model) else model

    def _cut(self, X: Any) -> list[Words]:
        return [Words(text, find_spans(text, self.tokenizer), self.mask) for text in read_texts(X)]

    def _automatic_solver(self, n_pieces: int) -> str:
        if is_transformers_pipeline(self.estimator_):
            return "adaptive"  # its own time is small beside the model's
        return "kernel" if n_pieces <= _MOST_WORDS_FOR_KERNEL else "sized"

    def _batch_size(self) -> int | None:
        usual = _PIPELINE_BATCH_SIZE if is_transformers_pipeline(self.estimator_) else None
        return self.batch_size or usual

    def _result(self, pieces: Words, **fields: Any) -> TextExplanation:
        return TextExplanation(text=pieces.text, spans=pieces.spans, mask=pieces.mask, **fields)
