"""Ranking algorithms on arrays: dense scan, diffusion, query expansion, rank fusion and fuzzy c-means."""
