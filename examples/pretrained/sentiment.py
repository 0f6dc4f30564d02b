"""Which words sway DistilBERT? Usage: python examples/pretrained/sentiment.py [page.html]

Needs transformers and PyTorch, and downloads the model (270 MB) from the Hugging Face Hub.
"""

import sys

from transformers import pipeline

from skshapley import TextShapley

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = [
    "Not bad at all!",
    "The acting was superb, but the plot never made any sense.",
]


def main(page=None):
    classifier = pipeline("text-classification", model=MODEL)
    # The probabilities are nearly 0 or 1, so their log-odds tell more.
    explainer = TextShapley(classifier, response="log_odds", budget=200, random_state=0).fit()
    explanation = explainer.explain(REVIEWS)
    print(explanation)
    if page:
        explanation.to_html(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
