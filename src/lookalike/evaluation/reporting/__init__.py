"""Presenting an evaluation: tables, plots, an HTML page, and the `Report` that exposes them."""
