"""From evidence to a verdict: the solve, the search and the checks. Nothing here knows a back end."""
