"""The contract that explainers follow, and what their families share."""
