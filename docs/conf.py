"""Build with ``sphinx-build -W docs docs/_build``, after installing the ``docs`` extra."""

import skshapley

project = "skshapley"
release = skshapley.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": (
        "BaseEstimator, TransformerMixin, SelectorMixin, ClassifierMixin, RegressorMixin, "
        "BaseException"
    ),
    "exclude-members": (
        "set_fit_request, set_score_request, set_params, set_output, get_metadata_routing"
    ),
}
numpydoc_show_class_members = False
