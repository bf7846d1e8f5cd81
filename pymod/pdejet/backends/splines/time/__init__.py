"""Records in time alone. Splines carry the fields, so all normal equations are banded.

Each field with an equation is a piecewise polynomial, whose pieces are halved where the samples or the solution need
it. An input is taken as logged and never bent to suit the equation, and the shrinkage from its noise is corrected. Each
experiment has its own start, and the equation is not followed across a long gap. Under a delay, it is tested only after
the lag has passed. A stretch of equal readings weighs about as much as one.
"""
