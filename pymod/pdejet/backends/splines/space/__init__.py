"""Time and one space dimension. A tensor product of B-splines solves the equation, from a free start and free edges.

The equations hold at the Greville points of their highest derivatives. Those are fewer than the B-splines by just what
the start and the edges leave free, so nothing shrinks the coefficients. They are not enforced in a hole, where a source
or a wall could break them. Between a few sensors a ripple has a cost, since it would let any equation fit each alone.

The instrument's errors are random effects, which are integrated out: an offset and a gain for each sensor or frame,
slow cosines for drift, and slow cosines that force the equation for process noise. Their sizes are estimated by
restricted maximum likelihood. A solution that misses much of the change gets none, since no instrument causes that.
"""
