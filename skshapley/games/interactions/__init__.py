"""Pairwise interactions of any game, from sampled coalitions."""
