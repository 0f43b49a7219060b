"""Retrieval by the full range autoregressive (FRAR) model of Giri and Seetharaman.

`model` estimates its parameters, and `features` applies it to the tiles of an image. `comparison`
combines `regions`, `layout` and `hotelling` to compare two images. `class_index` shortlists candidates.
"""

from lookalike.methods.frar.method import Frar

__all__ = ["Frar"]
