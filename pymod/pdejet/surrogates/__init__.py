"""Networks that stand in for the measured fields, and their derivatives."""
