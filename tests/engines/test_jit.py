"""Kernels run whatever state numba is in."""

import json
import os
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location

import numba
import pytest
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
    check = "from skshapley.engines import jit; assert not jit._LEAN"
    assert_allclose(in_new_process(rename + TREE + check, NUMBA_CACHE_DIR=str(tmp_path)), [[3, 3]])


def test_kernels_compile_under_disable_jit_and_other_functions_do_not(tmp_path):
    check = "import numba; assert numba.njit(in_python := lambda: 0) is in_python"
    found = in_new_process(TREE + check, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert_allclose(found, [[3, 3]])


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Each call defines the same kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    source = tmp_path / "doubling.py"
    source.write_text("from skshapley.engines.jit import kernel\nf = kernel(lambda x: 2 * x)")

    def load():
        spec = spec_from_file_location("doubling", source)
        monkeypatch.setitem(sys.modules, "doubling", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.f

    return load


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: bytes(len(data))])
def test_damaged_cache_is_written_again(load_kernel, tmp_path, suffix, damage):
    load_kernel()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for n_hits in (0, 1):
        double = load_kernel()
        assert (double(21), len(double.stats.cache_hits)) == (42, n_hits)


def test_kernel_runs_when_the_disk_is_full(load_kernel, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    double = load_kernel()
    monkeypatch.setattr(os, "replace", full)
    assert double(21) == 42


def test_small_jobs_compile_no_tables_until_they_have_cost_as_much(tmp_path):
    code = """
import numpy as np
from sklearn.ensemble import RandomForestRegressor
from skshapley import InterventionalTreeShapley
from skshapley.trees import batch

X = np.random.default_rng(0).normal(size=(300, 6))
forest = RandomForestRegressor(3, max_depth=4, random_state=0).fit(X, X[:, 0] * X[:, 1])
explainer = InterventionalTreeShapley(forest).fit(X)
first, compiled = explainer.transform(X), [len(batch.build_tables.signatures)]
batch._Patience.cycles = 1e3
gap = np.abs(explainer.transform(X) - first).max()
print([*compiled, len(batch.build_tables.signatures), float(gap)])
"""
    assert_allclose(in_new_process(code, NUMBA_CACHE_DIR=str(tmp_path)), [0, 1, 0], atol=1e-12)
