"""Bringing the store up to date: find what changed, describe it on workers, write it down."""
