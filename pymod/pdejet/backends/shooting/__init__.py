"""Stated problems: integrate from the start, within the edges, and fit what the instrument sees."""
