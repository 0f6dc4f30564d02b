"""The working parts of fitted explainers: derived state that explains blocks of rows."""
