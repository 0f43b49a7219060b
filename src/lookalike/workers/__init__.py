"""Worker processes: one pool, with a scheduler for batches and one for single requests."""
