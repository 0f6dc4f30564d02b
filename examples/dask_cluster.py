"""Spread explanations over a Dask cluster; here, two processes on this machine."""

import dask.dataframe as dd
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor

from skshapley import InterventionalTreeShapley


def main():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    explainer = InterventionalTreeShapley(HistGradientBoostingRegressor(max_depth=4)).fit(X, y)
    rows = X.sample(20_000, replace=True, random_state=0, ignore_index=True)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        # Rows in memory: their blocks go to the workers, and the explanation comes back.
        with parallel_config(backend="dask"):
            print(explainer.explain(rows).importance().round(2))

        # Rows in a Dask DataFrame: only the result that is asked for comes back.
        values = explainer.transform(dd.from_pandas(rows, npartitions=8))
        print(values.abs().mean().compute().round(2))


if __name__ == "__main__":
    main()
