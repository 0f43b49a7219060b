"""Select from fingerprints the pairs of images that are worth verifying."""
