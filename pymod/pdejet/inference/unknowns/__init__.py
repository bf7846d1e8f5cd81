"""Unknown numbers and functions in an equation: where to start them, how to fit them, and how well they are known."""
