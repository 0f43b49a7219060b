"""The five methods of Islam's thesis (2020): color distributions, and Markov chains of pixels."""

from lookalike.methods.thesis.features import Cac, Histogram, Mcn, Mrn, Msf

__all__ = ["Cac", "Histogram", "Mcn", "Mrn", "Msf"]
