"""The ways to hold the state. Each gives the same kind of evidence, and none sets a status."""
