"""Near-duplicates: several shots of one moment, and the best of them."""
