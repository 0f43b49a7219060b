"""Decide on aligned pixels whether two images are copies, and name the edits between them."""
