"""TextShapley against enumeration of strings that are edited here, word by word."""

import copy
import pickle
import re
import zlib
from inspect import getdoc, signature

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from skshapley import ConnectedShapley, ImageShapley, LocalShapley, TextShapley
from tests.oracles import brute_force_shapley
from tests.package.public import PUBLIC, names_in

TEXTS = ["it was good", "it was bad", "it was not good", "it was not bad", "so so", "not so"]
LABELS = ["pos", "neg", "neg", "pos", "neg", "pos"]
LONG = " ".join(f"w{i}" for i in range(60))


def reviews_model(labels=LABELS):
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    return model.fit(TEXTS, labels)


def liking(texts):
    return [("good" in text) - 2 * ("not good" in text) for text in texts]


def arbitrary(texts):
    """Any change to a string changes this."""
    return [zlib.crc32(text.encode()) / 2**32 for text in texts]


def edit(text, spans, present, mask):
    result, end = "", 0
    for (start, stop), keep in zip(spans, present, strict=True):
        result, end = result + text[end:start], stop
        if keep or mask is not None:
            result += text[start:stop] if keep else mask
        elif not result or result[-1].isspace():
            following = min([a for a, _ in spans if a >= stop], default=len(text))
            while end < following and text[end].isspace():
                end += 1
    return result + text[end:]


def game_of(model, found):
    spans = found.spans.tolist()
    return lambda masks: np.array(model([edit(found.text, spans, m, found.mask) for m in masks]))


def explain(model, text, **options):
    return TextShapley(model, random_state=0, **options).fit().explain([text])[0]


def test_deletion_makes_new_neighbours_and_a_mask_does_not():
    deleted = explain(liking, "not very good!")
    assert deleted.spans.tolist() == [[0, 3], [4, 8], [9, 13]]
    assert_allclose(deleted.values, [-1 / 3, 2 / 3, 2 / 3])
    assert_allclose(explain(liking, "not very good!", mask="_").values, [0, 0, 1])
    assert (deleted.is_exact, deleted.quantity, deleted.n_evaluations) == (True, "Shapley", 8)


@given(
    st.text("ab é\t\n,'😀", max_size=12),
    st.sampled_from([None, "", "a", "[M]"]),
    st.sampled_from([None, lambda text: [(i, i + 1) for i in range(0, min(len(text), 6))]]),
)
def test_values_are_those_of_the_edited_strings(text, mask, tokenizer):
    found = explain(arbitrary, text, mask=mask, tokenizer=tokenizer)
    assert found.prediction == arbitrary([text])[0]
    expected = brute_force_shapley(game_of(arbitrary, found), len(found.spans))
    assert_allclose(found.values, expected, atol=1e-12)
    assert_allclose(found.base_value + found.values.sum(), found.prediction, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't\tsay 'no', l’ami_2", ["Don't", "say", "no", "l’ami", "2"]),
        ("यह फ़िल्म अच्छी है।", ["यह", "फ़िल्म", "अच्छी", "है"]),
        ("cafe\u0301s ❤\ufe0f ok", ["cafe\u0301s", "ok"]),
        (" ?! ", []),
    ],
)
def test_words(text, words):
    found = explain(arbitrary, text)
    assert found.words == words
    assert found.values.shape == found.std_errors.shape == (len(words),)


def test_a_tokenizer_may_return_the_words():
    assert explain(liking, "a a,  a!", tokenizer=str.split).spans.tolist() == [
        [0, 1],
        [2, 4],
        [6, 8],
    ]


@pytest.mark.parametrize("solver", ["auto", "kernel", "adaptive", "permutation", "local"])
def test_a_linear_model_of_counts_gives_each_word_its_coefficient(solver):
    words = LONG.split()[:40]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit([" ".join(words[i::3] + words[:i]) for i in range(12)], [0, 1, 1] * 4)
    found = explain(
        model, ", ".join([*words, "w3"]), response="log_odds", solver=solver, budget=700
    )
    coefficient = dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True))
    assert_allclose(found.values, [coefficient[word] for word in found.words], atol=1e-7)
    assert (found.link, found.unit) == ("logit", "log-odds of class 1")


def test_classes():
    text, binary, three = "it was not so bad", reviews_model(), reviews_model(list("abcabc"))
    found = explain(binary, text)
    assert (found.target, found.response, found.unit) == (
        "pos",
        "probability",
        "probability of pos",
    )
    expected = brute_force_shapley(game_of(binary.predict_proba, found), 5)
    assert_allclose(found.values, expected[:, 1])
    assert_allclose(explain(binary, text, target="neg").values, expected[:, 0])

    every, one = explain(three, text), explain(three, text, target="b")
    assert every.output_names == ["a", "b", "c"]
    assert_allclose(every.values, brute_force_shapley(game_of(three.predict_proba, every), 5))
    assert_allclose(every.for_output("b").values, one.values)
    assert every.for_output("b").unit == one.unit


@pytest.mark.parametrize("outside", ["absent", "present"])
@pytest.mark.parametrize(
    ("solver", "kind"), [("local", LocalShapley), ("connected", ConnectedShapley)]
)
def test_graph_solvers_are_the_explainers_of_that_name(solver, kind, outside):
    found = explain(arbitrary, "a b c, d e f g h", solver=solver, outside=outside)
    on_masks = kind(game_of(arbitrary, found), outside=outside).fit(np.zeros((1, 8)))
    expected = on_masks.explain(np.ones((1, 8)))
    assert_allclose(found.values, expected.values[0])
    assert (found.std_errors, found.is_exact, found.quantity) == (None, False, expected.quantity)
    assert_allclose(explain(liking, "good", solver=solver).values, [1])


def test_calls_respect_the_budget_and_the_batch_size():
    batches = []

    def recorded(texts):
        batches.append(texts)
        return arbitrary(texts)

    found = explain(recorded, LONG, budget=300, batch_size=64)
    assert all(type(batch) is list and len(batch) <= 64 for batch in batches)
    assert 290 < sum(map(len, batches)) == found.n_evaluations <= 300
    assert batches[0] == [LONG]
    assert_allclose(found.base_value + found.values.sum(), found.prediction)
    assert (found.solver, found.is_exact) == ("sized", False)
    assert explain(arbitrary, "a " * 8).n_evaluations == 9  # equal strings are evaluated once


def test_values_do_not_depend_on_the_batch_or_on_later_changes():
    explainer = TextShapley(arbitrary, budget=200).fit()
    alone = explainer.explain([LONG])[0].values
    explainer.set_params(mask="x", budget=400)
    together = explainer.explain(pd.Series(["", "a b", LONG], index=list("xyz"), dtype="string"))
    assert_array_equal(together[2].values, alone)
    assert list(together.index) == list("xyz")
    assert len(explainer.explain([])) == 0


def test_the_model_is_kept_through_training_cloning_and_pickling():
    model = reviews_model()
    explainer = clone(TextShapley(model)).fit()
    before = explainer.explain(TEXTS[:2])
    trained_here = TextShapley(clone(model)).fit(TEXTS, LABELS)
    model.fit(TEXTS, LABELS[::-1])
    pickled = pickle.dumps((explainer, before))
    assert names_in(pickled) <= PUBLIC.keys()
    loaded, stored = pickle.loads(pickled)
    for found in (stored, loaded.explain(TEXTS[:2]), trained_here.explain(TEXTS[:2])):
        pd.testing.assert_frame_equal(found.to_long(), before.to_long())
    with pytest.raises(NotFittedError):
        TextShapley(clone(model)).fit()
    with pytest.raises(NotFittedError, match="Call fit"):
        TextShapley(model).explain(TEXTS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [TextShapley, ImageShapley])
def test_it_is_a_documented_estimator(kind):
    check_estimator(kind(LogisticRegression()))
    assert [name for name in signature(kind).parameters if f"{name} :" not in getdoc(kind)] == []
    assert not hasattr(kind, "transform")


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ("a text", {}, "one string"),
        (pd.DataFrame({"text": TEXTS}), {}, "one column"),
        (["a", None, np.nan], {}, "NoneType (positions 1, 2)"),
        (["a", LONG], {"budget": 20}, "too small for text 1, with 60 words"),
        (["a " * 5000], {}, "stops at 4096 words"),
        ([LONG], {"solver": "exact"}, "too many coalitions for text 0"),
        ([LONG], {"solver": "local", "order": 30}, "Lower order"),
        (TEXTS, {"solver": "tree"}, "solver='tree'"),
        (TEXTS, {"mask": 0}, "mask is a int"),
        (TEXTS, {"tokenizer": "bert"}, "tokenizer is a str"),
        (TEXTS, {"tokenizer": lambda text: [1, 2]}, "must return the (start, stop)"),
        (TEXTS, {"tokenizer": lambda text: [(0, 4), (3, 5)]}, "overlap"),
        (TEXTS, {"tokenizer": lambda text: text.upper().split()}, "words unchanged"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_called(X, options, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        TextShapley(lambda texts: pytest.fail("called"), **options).fit().explain(X)


def test_a_model_that_fails_on_an_empty_text_is_told_of_the_mask():
    def mean_length(texts):
        return [len(text) / len(text.split()) if text else np.nan for text in texts]

    with pytest.raises(ValueError, match="another mask"):
        explain(mean_length, "a bcd")
    assert_allclose(explain(mean_length, "a bcd", mask="_").values, [0, 1])


def test_tables_of_the_result():
    explainer = TextShapley(lambda texts: [[t.count("o"), -len(t)] for t in texts]).fit()
    found = explainer.explain(pd.Series(["so,good", "!", "no"], index=[7, 8, 9]))
    long = found.to_long()
    assert long[["row", "word", "output"]].to_numpy().tolist() == [
        [row, word, k] for row, word in [(7, "so"), (7, "good"), (9, "no")] for k in (0, 1)
    ]
    assert_allclose(long["value"], [1, -2, 2, -4, 1, -2])
    top = found.top(1, sign="negative")
    assert top[["row", "rank", "word", "output"]].to_numpy().tolist() == [
        [7, 1, "good", 1],
        [9, 1, "no", 1],
    ]
    assert list(found[1:].index) == [8, 9]
    assert found[pd.Series({9: True, 8: False, 7: False})][0].words == ["no"]
    assert (found.output_names, found.is_exact, len(found[:0].to_long())) == ([0, 1], True, 0)
    assert "good  +2" in repr(found)


@pytest.mark.parametrize("weights", [1.0, np.array([1.0, -3.0])])
def test_words_are_compared_across_texts(weights):
    def model(texts):
        return np.array([weights * (t.lower().count("good") - 4 * t.count("bad")) for t in texts])

    texts = pd.Series(["Good, so good", "", "bad but good"], pd.date_range("2020", periods=3))
    found = TextShapley(model).fit().explain(texts)
    sizes = np.abs(weights).mean() * pd.Series({"bad": 4 / 3, "good": 1, "but": 0, "so": 0})
    assert_allclose(found.importance()[sizes.index], sizes, atol=1e-12)
    table = found.by_word(1)
    assert table.feature_names == ["bad"] and list(table.data["bad"]) == [0, 0, 1]
    assert_allclose(table.importance(), sizes[:1])
    assert_allclose(table.base_values + table.values[:, 0] + table.omitted_values, model(texts))
    assert "good = 2" in found.by_word().to_html()
    with pytest.raises(ValueError, match="words to compare"):
        found[:0].by_word()
    plt = pytest.importorskip("matplotlib.pyplot")
    assert found.plot(texts.index[2], cmap="PiYG").texts[0].get_text() == "bad"
    plt.close("all")


def test_text_stays_text_in_html_and_plots(tmp_path):
    plt = pytest.importorskip("matplotlib.pyplot")
    text = "<script>good</script> $\\frac$\nnot  good & " + "x" * 200
    found = TextShapley(liking).fit().explain([text, ""])
    page = found.to_html(tmp_path / "words.html")
    assert (tmp_path / "words.html").read_text(encoding="utf-8") == page
    assert "<script" not in page
    assert found[0]._repr_html_() in page
    assert page.count("<span title=") == len(found[0].words)

    for ax in (found.plot(), found[0].plot(ax=plt.subplots(figsize=(3, 2))[1])):
        ax.figure.canvas.draw()
        assert "".join(each.get_text() for each in ax.texts) == "".join(text.split())
        corners = np.array([each.get_window_extent().p1 for each in ax.texts])
        assert all(ax.bbox.padded(2).contains(*corner) for corner in corners)
    assert not found[1].plot().patches
    plt.close("all")


@pytest.fixture(scope="module")
def tiny_pipeline():
    """Makes an untrained BERT, left in training mode, behind a transformers pipeline."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    tokenizers = pytest.importorskip("tokenizers")
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "it",
        "was",
        "not",
        "good",
        "##ish",
        "!",
    ]
    core = tokenizers.BertWordPieceTokenizer({token: i for i, token in enumerate(tokens)})
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(core.to_str()), pad_token="[PAD]"
    )

    def make(labels, problem_type=None, **settings):
        torch.manual_seed(0)
        sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 16}
        config = transformers.BertConfig(
            vocab_size=len(tokens),
            num_hidden_layers=1,
            num_attention_heads=1,
            initializer_range=0.7,
            id2label=dict(enumerate(labels)),
            problem_type=problem_type,
            **sizes,
        )
        model = transformers.BertForSequenceClassification(config)
        return transformers.TextClassificationPipeline(model=model, tokenizer=tokenizer, **settings)

    return make


@pytest.mark.parametrize(
    ("labels", "settings", "scale", "explained"),
    [
        ("zy", {}, "probability", "y"),
        ("cab", {"top_k": 2}, "probability", "cab"),
        ("zy", {"problem_type": "multi_label_classification"}, "probability", "zy"),
        ("s", {}, "probability", "s"),
        ("s", {"problem_type": "regression"}, "predict", "s"),
        ("cab", {"function_to_apply": "none"}, "raw", "cab"),
    ],
)
def test_a_transformers_pipeline_is_explained_on_its_own_scores(
    tiny_pipeline, labels, settings, scale, explained
):
    pipeline = tiny_pipeline(labels, **settings)
    found = explain(pipeline, "It was not goodish!")
    assert pipeline.model.training
    pipeline.model.eval()

    def scores(texts):
        each = ({e["label"]: e["score"] for e in row} for row in pipeline(texts, top_k=None))
        return np.squeeze([[row[label] for label in explained] for row in each])

    assert_allclose(found.values, brute_force_shapley(game_of(scores, found), 4), atol=1e-5)
    assert np.abs(found.values).max() > 1e-3
    assert (found.response, found.solver) == (scale, "adaptive")
    assert found.output_names == (list(explained) if len(explained) > 1 else None)


def test_a_transformers_pipeline_with_its_tokens_and_limits(tiny_pipeline):
    pipeline = tiny_pipeline("zy", truncation=True, max_length=8)
    options = {"tokenizer": pipeline.tokenizer, "mask": "[MASK]", "response": "log_odds"}
    explainer = pickle.loads(pickle.dumps(clone(TextShapley(pipeline, **options)).fit()))
    (found,) = explainer.explain(["Not goodish!"])
    assert found.words == ["Not", "good", "ish", "!"]
    pipeline.model.eval()
    p = {e["label"]: e["score"] for e in pipeline(["Not goodish!"], top_k=None)[0]}
    assert_allclose(found.prediction, np.log(p["y"] / p["z"]), atol=1e-4)
    with pytest.raises(ValueError, match="has 9 tokens, and the model reads 8"):
        explainer.explain(["it", "it " * 7])
    with pytest.raises(TypeError, match="image_processor"):
        ImageShapley(pipeline).fit()


@pytest.mark.parametrize(("side", "pad"), [("left", 0), ("right", 2), ("right", None)])
def test_padding_changes_no_value_of_a_decoder(tiny_pipeline, side, pad):
    transformers, tokenizer = pytest.importorskip("transformers"), tiny_pipeline("zy").tokenizer
    tokenizer, sizes = copy.deepcopy(tokenizer), {"n_embd": 8, "n_layer": 1, "n_head": 1}
    tokenizer.padding_side = side
    config = transformers.GPT2Config(
        vocab_size=11, initializer_range=0.5, pad_token_id=pad, **sizes
    )
    model = transformers.GPT2ForSequenceClassification(config).eval()
    pipeline = transformers.TextClassificationPipeline(model=model, tokenizer=tokenizer)

    def scores(texts):
        each = (pipeline(text, top_k=None) for text in texts)
        return np.array([{e["label"]: e["score"] for e in row}["LABEL_1"] for row in each])

    found = explain(pipeline, "It was not good!")
    assert_allclose(found.values, brute_force_shapley(game_of(scores, found), 4), atol=1e-5)
    pipeline.tokenizer.backend_tokenizer.post_processor = None
    with pytest.raises(ValueError, match=r"no tokens.*mask"):
        explain(pipeline, "good")
