"""Candidate terms: how they are written, which ones a search may use, and how they are computed from jets."""
