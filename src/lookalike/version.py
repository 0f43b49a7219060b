<<<<<<< HEAD
"""The release number, in a module that every layer may import."""

VERSION = "0.1.0"
=======
__version__ = "0.1.0"
>>>>>>> 69fbd92 (Let one process pool serve batches and requests)
