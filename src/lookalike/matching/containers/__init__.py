"""One module per container format. Each has `split_file`, which accounts for every byte of a file.

A module whose format can code the same samples in several ways also has `decode_samples`.
"""
