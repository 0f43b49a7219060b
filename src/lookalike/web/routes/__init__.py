"""The routes under `/api`. The docstrings of routes and fields become the API reference."""
