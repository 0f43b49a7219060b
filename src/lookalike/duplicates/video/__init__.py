"""Copies of videos: candidates by single frames, verified by aligning whole sequences in time."""
