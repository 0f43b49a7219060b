"""Auditing a data set: image quality, duplicates, leaks between splits, outliers and wrong labels.

Each check gives every image a score from 0 to 1, or NaN where it does not apply. Above 0.5 it is an issue.
"""
