"""What text.py and images.py share: saving a slow model's outputs, and the command line."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import shap


def remembered(model, key, path):
    """``model``, called only for inputs whose key is new; ``path`` keeps a line per answer."""
    known = dict(map(json.loads, path.read_text().splitlines())) if path and path.exists() else {}

    def lookup(inputs):
        keys = [key(each) for each in inputs]
        new = list(
            {k: each for k, each in zip(keys, inputs, strict=True) if k not in known}.items()
        )
        for at in range(0, len(new), 32):
            names, batch = zip(*new[at : at + 32], strict=True)
            found = dict(zip(names, map(float, model(list(batch))), strict=True))
            known.update(found)
            if path:
                with path.open("a") as file:
                    file.writelines(f"{json.dumps(pair)}\n" for pair in found.items())
        return np.array([known[k] for k in keys])

    return lookup


def run(parts, description):
    """Print the means of each part that is named; by default the first, which downloads nothing."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts)[:1])
    parser.add_argument("--quick", action="store_true", help="a smoke test")
    parser.add_argument("--cache", type=Path, help="a file for a downloaded model's outputs")
    options = parser.parse_args()
    for part in options.parts:
        table = pd.DataFrame(parts[part](options))
        means = table.groupby(
            [name for name in ("words", "calls", "method") if name in table]
        ).mean()
        print(f"\n{part}, shap {shap.__version__}\n{means.to_string(float_format='{:.3g}'.format)}")
