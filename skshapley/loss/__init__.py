"""Shapley values of a loss.

The loss of each part, averaged, is a mean of parts like any other game. The loss of the *mean*
output is not: a sampler that gave each part its own coalitions would solve the first game instead.
So it is played as a game of one part (``games``), on exact means where the model can be read
(``linear``, ``trees``), or sampled with a jackknife (``walks``), row by row (``rows``) or for the
mean over rows (``overall``).
"""
