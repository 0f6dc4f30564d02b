"""Build with ``sphinx-build -W docs docs/_build``, after installing the ``docs`` extra."""

import skshapley

project = "skshapley"
release = skshapley.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False
