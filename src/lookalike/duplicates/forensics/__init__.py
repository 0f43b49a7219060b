"""Determine from compression and resampling artifacts which of two copies was derived from the other."""
