"""Comparisons of two images: geometric, photometric and exact. Nothing here uses the database."""
