"""What an equation predicts: its simulation, and the integrators for that."""
