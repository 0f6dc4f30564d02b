"""Which words made a text classifier decide? Usage: python examples/text_tokens.py [page.html]

An ordinary scikit-learn text pipeline is explained on the raw string. The exact values stand
beside those of a sampler and of the two solvers that look only at neighbouring words.
"""

import sys
from itertools import product

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from skshapley import TextShapley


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


def main(page=None):
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), RidgeClassifier(alpha=0.1))
    pipeline.fit(*reviews())

    texts = ["The plot was not bad, and the music was superb!"]
    explainers = {
        "exact": TextShapley(pipeline),
        "sampled": TextShapley(pipeline, budget=150, random_state=0),
        "local": TextShapley(pipeline, solver="local", outside="present"),
        "connected": TextShapley(pipeline, solver="connected", outside="present"),
    }
    found = {name: each.fit().explain(texts) for name, each in explainers.items()}
    values = {name: explanation[0].values for name, explanation in found.items()}
    print("Score for a favourable review, by word")
    print(pd.DataFrame(values, index=found["exact"][0].words).round(2))
    print("Model calls:", {name: each[0].n_evaluations for name, each in found.items()})
    if page:
        found["exact"].to_html(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
