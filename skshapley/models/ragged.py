"""Models of texts and images, in the forms that a response reads."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from skshapley.models.modules import in_evaluation_mode, is_module, placement
from skshapley.models.wrappers import library_of, unwrap
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


def is_transformers_pipeline(model: Any, kind: str = "Pipeline") -> bool:
    """Whether the model is a pipeline of this class, without importing transformers."""
    classes = type(model).__mro__
    return any(c.__name__ == kind and c.__module__.startswith("transformers.") for c in classes)


def copy_of_pipeline(pipeline: Any) -> Any:
    """A text classification pipeline that later training cannot change, with dropout off."""
    if not is_transformers_pipeline(pipeline, "TextClassificationPipeline"):
        raise TypeError(
            f"estimator is a {type(pipeline).__name__}, and of the transformers pipelines only "
            "text classification is read. Wrap it in a function from a list of strings to one "
            "row of scores for each."
        )
    twin = copy.deepcopy(pipeline)
    twin.model.eval()
    return twin


def adapted(model: Any) -> Any:
    """The model as an estimator, or as a function that returns an array."""
    if is_transformers_pipeline(model):
        return _from_pipeline(model)
    if is_module(model):
        module = in_evaluation_mode(model)
        return _Remembering(partial(_forward, module, placement(module)))
    is_function = callable(model) and not hasattr(model, "predict") and not hasattr(model, "fit")
    return _Remembering(model) if is_function and not hasattr(model, "predict_proba") else model


def takes_flat_rows(model: Any, image: Array) -> bool:
    """Whether an estimator was trained on a table with one column per number of the image."""
    steps, final = unwrap(model)
    n_columns = getattr(steps[0] if steps else final, "n_features_in_", None)
    return n_columns == image.size != len(image)


class _Remembering:
    """A function that is not called again for the same batch, which probing it would cause."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.last: tuple[Any, Any] = None, None

    def __call__(self, batch: Any) -> Any:
        if batch is not self.last[0]:
            output = self.function(batch)
            output = getattr(output, "logits", output)  # what a transformers model returns
            if library_of(output) == "torch":
                output = output.detach().cpu().double().numpy()
            self.last = batch, output
        return self.last[1]


def _forward(module: Any, where: dict[str, Any], batch: Any) -> Any:
    import torch

    with torch.no_grad():
        output = module(batch if isinstance(batch, list) else torch.as_tensor(batch).to(**where))
    if isinstance(output, torch.Tensor) and (len(batch) == 1 or output.ndim > 2):
        return output.reshape(len(batch), -1)  # a final squeeze() drops the axis of rows too
    return output


def _from_pipeline(pipeline: Any) -> Any:
    """An estimator whose default scale is that of the pipeline's own scores."""
    config = pipeline.model.config
    labels = [config.id2label[i] for i in range(config.num_labels)]
    if len(set(labels)) < len(labels):
        raise ValueError(
            f"The pipeline's labels repeat ({listing(labels)}), so its scores cannot be told "
            "apart. Give each output its own name in model.config.id2label."
        )
    logits = _Remembering(partial(_logits, pipeline, labels))
    chosen = pipeline._postprocess_params.get("function_to_apply")
    if chosen is not None:
        link = chosen.value
    elif config.problem_type == "regression":
        return logits
    else:
        is_single_label = config.problem_type != "multi_label_classification" and len(labels) > 1
        link = "softmax" if is_single_label else "sigmoid"
    return {"none": _Scores, "sigmoid": _Sigmoid, "softmax": _Softmax}[link](logits, labels)


def _logits(pipeline: Any, labels: list[str], texts: list[str]) -> Array:
    """Only texts of equal length share a batch, since padding changes the scores of some models."""
    lengths, logits = _count_tokens(pipeline, texts), np.empty((len(texts), len(labels)))
    # A decoder without a padding token refuses any batch, and so does a pipeline.
    has_batches = None not in (pipeline.tokenizer.pad_token_id, pipeline.model.config.pad_token_id)
    for length in np.unique(lengths):
        places = np.flatnonzero(lengths == length)
        batch, size = [texts[i] for i in places], len(places) if has_batches else 1
        found = pipeline(batch, top_k=None, function_to_apply="none", batch_size=size)
        # Each text's labels come sorted by score.
        scores = ({entry["label"]: entry["score"] for entry in entries} for entries in found)
        logits[places] = [[score[label] for label in labels] for score in scores]
    return logits


def _count_tokens(pipeline: Any, texts: list[str]) -> Array:
    settings = pipeline._preprocess_params
    limits = (
        pipeline.tokenizer.model_max_length,
        getattr(pipeline.model.config, "max_position_embeddings", None),
        settings.get("max_length") if settings.get("truncation") is not False else None,
    )
    limit = min(each for each in limits if each is not None and each > 0)
    lengths = np.array(list(map(len, pipeline.tokenizer(texts, verbose=False).input_ids)))
    if lengths.max() > limit:
        raise ValueError(
            f"The text {texts[lengths.argmax()]!r:.60} has {lengths.max()} tokens, and the model "
            f"reads {limit}. Shorten it, or explain it in parts: with truncation, removing a word "
            "would pull unseen words into view."
        )
    if not lengths.all():
        raise ValueError(
            "Without its words a text has no tokens, and the model cannot read that. Set mask to "
            "a token that stands in for absent words, such as the tokenizer's unk_token."
        )
    return lengths


class _Scores:
    def __init__(self, logits: Callable[[list[str]], Array], labels: list[str]) -> None:
        self.logits = logits
        self.classes_ = np.array(labels)

    def decision_function(self, texts: list[str]) -> Array:
        return self.logits(texts)

    def predict(self, texts: list[str]) -> Array:
        return self.classes_[self.logits(texts).argmax(axis=1)]


class _Softmax(_Scores):
    def decision_function(self, texts: list[str]) -> Array:
        logits = self.logits(texts)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, texts: list[str]) -> Array:
        return softmax(self.logits(texts), axis=1)


class _Sigmoid(_Scores):
    def predict(self, texts: list[str]) -> Array:
        return self.logits(texts) > 0

    def predict_proba(self, texts: list[str]) -> Array:
        return expit(self.logits(texts))
