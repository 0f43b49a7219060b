"""`markov`, the default method: histograms of pixel states and of their spatial transitions."""

from lookalike.methods.markov.method import Markov

__all__ = ["Markov"]
