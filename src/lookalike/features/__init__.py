"""Feature extraction: from an image to the descriptor that an index stores."""
