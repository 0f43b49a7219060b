"""Find copies: select candidate pairs, verify and cluster them, and select each canonical file."""
