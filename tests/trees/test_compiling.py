"""Kernels run whatever state numba is in."""

import json
import os
import subprocess
import sys

from numpy.testing import assert_allclose

TREE = """
from sklearn.tree import DecisionTreeRegressor
from skshapley import InterventionalTreeShapley

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
tree = DecisionTreeRegressor().fit(X, [0, 0, 0, 8])
print(InterventionalTreeShapley(tree).fit(X).transform([[1, 1]]).tolist())
"""


def in_new_process(code, **variables):
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    return json.loads(output)


def test_kernels_compile_after_numba_renames_an_internal(tmp_path):
    rename = "import numba.core.compiler_machinery as m, numba; del m.register_pass\n"
    check = "from skshapley.engines import compiling; assert not compiling._LEAN"
    assert_allclose(in_new_process(rename + TREE + check, NUMBA_CACHE_DIR=str(tmp_path)), [[3, 3]])
