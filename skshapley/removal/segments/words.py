"""Texts: finding their words, and editing the original string to remove some."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from skshapley.removal.segments.base import Model
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_INNER = "'’\u200c\u200d"  # apostrophes, and the joiners inside Persian and Indic words
_CHARACTERS_HELD = 1 << 25


def read_texts(X: Any) -> list[str]:
    """The strings of a list, array or column."""
    if isinstance(X, str):
        raise TypeError("X is one string. Pass a list of strings, such as [text].")
    is_table = hasattr(X, "columns") or len(getattr(X, "shape", ())) > 1
    if is_table or isinstance(X, Mapping | set | bytes) or not isinstance(X, Iterable):
        raise TypeError(
            f"X is a {type(X).__name__}{' with rows and columns' if is_table else ''}. Pass a list "
            "of strings, or one column of them, such as frame['text']."
        )
    texts = list(X)
    others = [i for i, text in enumerate(texts) if not isinstance(text, str)]
    if others:
        raise TypeError(
            f"X must hold only strings, but has a {type(texts[others[0]]).__name__} (positions "
            f"{listing(others)}). Replace missing texts by '', and decode bytes."
        )
    return [str(text) for text in texts]


def find_spans(text: str, tokenizer: Any) -> Array:
    """The start and stop of each word, ``(n_words, 2)``, in order and not overlapping."""
    if tokenizer is None:
        spans = _words(text)
    elif hasattr(tokenizer, "convert_ids_to_tokens"):
        spans = _offsets(text, tokenizer)
    else:
        return _checked_spans(text, tokenizer(text))
    return np.array(spans, dtype=np.intp).reshape(-1, 2)


def _words(text: str) -> list[tuple[int, int]]:
    # \w leaves out combining marks, and so would cut Hindi words and decomposed accents apart.
    marks = "".join(sorted(c for c in set(text) if unicodedata.category(c).startswith("M")))
    letter = r"[^\W_]"
    run = f"{letter}(?:{letter}|[{marks}])*" if marks else f"{letter}+"
    return [match.span() for match in re.finditer(f"{run}(?:[{_INNER}]{run})*", text)]


def _offsets(text: str, tokenizer: Any) -> list[tuple[int, int]]:
    """The tokens of a transformers tokenizer. Those that share a character become one."""
    if not getattr(tokenizer, "is_fast", False):
        raise ValueError(
            f"{type(tokenizer).__name__} does not tell where its tokens lie in the text. Pass a "
            "fast tokenizer, or tokenizer=None for words."
        )
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    spans: list[tuple[int, int]] = []
    for start, stop in sorted(span for span in encoded["offset_mapping"] if span[0] < span[1]):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(stop, spans[-1][1])
        else:
            spans.append((start, stop))
    return spans


def _checked_spans(text: str, found: Any) -> Array:
    is_list = isinstance(found, Iterable) and not isinstance(found, str)
    tokens: list[Any] = list(found) if is_list else [None]
    if all(isinstance(token, str) for token in tokens):
        return _located(text, tokens)
    spans = np.array(tokens) if all(np.shape(token) == (2,) for token in tokens) else np.empty(0)
    if spans.dtype.kind not in "iu":
        raise TypeError(
            f"tokenizer returned {found!r:.60}. It must return the (start, stop) of each word, or "
            "the words as they stand in the text."
        )
    spans = spans[spans[:, 0] != spans[:, 1]].astype(np.intp)
    if (np.diff(np.r_[0, spans.ravel(), len(text)]) < 0).any():
        raise ValueError(
            f"tokenizer returned spans that overlap, are out of order or lie outside the "
            f"{len(text)} characters of {text!r:.60}. Return them in order, without overlap."
        )
    return spans


def _located(text: str, words: list[str]) -> Array:
    spans, stop = [], 0
    for word in filter(None, words):
        start = text.find(word, stop)
        if start < 0:
            raise ValueError(
                f"tokenizer returned {word!r}, which does not follow the word before it in "
                f"{text!r:.60}. Return the words unchanged, or the (start, stop) of each."
            )
        stop = start + len(word)
        spans.append((start, stop))
    return np.array(spans, dtype=np.intp).reshape(-1, 2)


@dataclass(frozen=True)
class Words:
    """A text whose players are its spans. What lies between them always stays."""

    text: str
    spans: Array
    mask: str | None  # None deletes

    @property
    def active(self) -> Array:
        return np.array([self.text[a:b] != self.mask for a, b in self.spans], dtype=bool)

    def graph(self) -> str:
        return "chain"

    def whole(self) -> list[str]:
        return [self.text]

    def evaluate(self, model: Model, masks: Array, batch_size: int | None) -> Array:
        step = max(1, _CHARACTERS_HELD // len(self.text))
        blocks = np.split(masks, range(step, len(masks), step))
        return np.concatenate([_outputs(model, self.edited(some), batch_size) for some in blocks])

    def edited(self, masks: Array) -> list[str]:
        """The text with only the words of each mask.

        A deleted word takes the white space after it along, if what remains before it is empty or
        ends in white space.
        """
        starts, always = [*self.spans[:, 0], len(self.text)], np.ones(len(masks), dtype=bool)
        lead = self.text[: starts[0]]
        parts = [(lead, always)]
        after_space = always & (not lead or lead[-1].isspace())
        for (start, stop), end, present in zip(self.spans, starts[1:], masks.T, strict=True):
            word, gap = self.text[start:stop], self.text[stop:end]
            if self.mask is not None:
                parts += [(word, present), (self.mask, ~present), (gap, always)]
                continue
            rest = gap.lstrip()
            parts += [(word, present), (gap.removesuffix(rest), present | ~after_space)]
            parts.append((rest, always))
            if gap:
                after_space = always & gap[-1].isspace()
            else:
                after_space = np.where(present, word[-1].isspace(), after_space)
        parts = parts[:1] + [part for part in parts[1:] if part[0]]
        strings, kept = zip(*parts, strict=True)
        return ["".join(compress(strings, row.tobytes())) for row in np.column_stack(kept)]


def _outputs(model: Model, texts: list[str], batch_size: int | None) -> Array:
    # By length, so that a model which pads its batches pads little.
    distinct = sorted(dict.fromkeys(texts), key=len)
    step = batch_size or len(distinct)
    outputs = [model(distinct[at : at + step]) for at in range(0, len(distinct), step)]
    place = {text: i for i, text in enumerate(distinct)}
    return np.concatenate(outputs)[[place[text] for text in texts]]
