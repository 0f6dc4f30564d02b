"""Tree ensembles: a reader for each library, and the engines. Only the engines load numba."""
