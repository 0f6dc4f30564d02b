"""Which words made a text classifier decide? Usage: python examples/text_tokens.py

The features are the positions in a sentence. The model joins the words and calls an ordinary
scikit-learn text pipeline, and a removed word is replaced by a token that the pipeline never saw.
"""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from skshapley import ConnectedShapley, ExactShapley, LocalShapley, LSTree
from skshapley.removal import Baseline

BLANK = "__"


def reviews():
    """Sentences made from a template, and whether each is favourable."""
    things = ["plot", "acting", "music", "ending"]
    verdicts = {"good": 1, "moving": 1, "superb": 1, "bad": 0, "dull": 0, "awful": 0}
    rows = product(things, ["", "very ", "really ", "not "], verdicts.items())
    return zip(
        *(
            (f"the {thing} was {adverb}{word}", liked ^ (adverb == "not "))
            for thing, adverb, (word, liked) in rows
        ),
        strict=True,
    )


def main():
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), RidgeClassifier(alpha=0.1))
    pipeline.fit(*reviews())

    def liking(words):
        return pipeline.decision_function([" ".join(row) for row in words])

    sentence = "the plot was not bad and the music was superb"
    words = np.array([sentence.split()], dtype=object)
    parse = ((((0, 1), (2, (3, 4))), 5), ((6, 7), (8, 9)))
    removal = Baseline(BLANK)
    explainers = {
        "exact": ExactShapley(liking, removal=removal),
        "local": LocalShapley(liking, removal=removal, outside="present"),
        "connected": ConnectedShapley(liking, removal=removal, outside="present"),
        "LS-Tree": LSTree(liking, removal=removal, tree=parse),
    }
    found = {name: each.fit(words).explain(words) for name, each in explainers.items()}
    print("Score for a favourable review, by word")
    print(pd.DataFrame({name: e.values[0] for name, e in found.items()}, index=words[0]).round(2))
    print("Model rows:", {name: int(e.n_evaluations[0]) for name, e in found.items()})

    scores = explainers["LS-Tree"].interaction_scores(words).query("size > 1")
    word_of = dict(zip(found["LS-Tree"].feature_names, words[0], strict=True))
    scores = scores.assign(phrase=[" ".join(map(word_of.get, node)) for node in scores.node])
    print("\nPhrases that are more than the sum of their words")
    print(scores.nlargest(3, "absolute")[["phrase", "signed"]].round(2).to_string(index=False))


if __name__ == "__main__":
    main()
