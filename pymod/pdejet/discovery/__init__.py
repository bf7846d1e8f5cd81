"""The two jobs, `discover` and `fit`, and the plan by which they use the back ends."""
