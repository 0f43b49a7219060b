"""The local page and its HTTP API: a thin layer over `Index`.

`server` runs the application that `app` assembles from `routes/`, the middleware and the page in `static/`.
"""
