"""The SQLite catalogue, and the search arrays derived from it."""
