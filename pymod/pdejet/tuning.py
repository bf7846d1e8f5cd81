"""Every number that steers a discovery, with its reason. Costs are in χ², and sizes are shares of a field's spread.

A number that means the same in several back ends stands once, in the first three groups. Facts of statistics and of
floating point are not here, but named where they are used.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist


@dataclass(frozen=True)
class Tuning:
    # Levels of evidence
    doubt: float = 0.05  # a chance at which a claim is withheld; at its square, the equation is refuted
    rare: float = 0.01  # a chance at which the model of the errors gains a part, which costs little if false
    chance: float = 4  # standard deviations, which the best of a few dozen false tests seldom reaches
    decisive: float = 25  # the χ² of five standard deviations
    standing_out: float = 5  # times the worst other sensor: normal scatter among 16 seldom reaches it

    # Sizes
    negligible: float = 1e-3  # a share, or a χ², that counts as nothing
    noise_floor: float = 1e-3  # no small network fits more closely, and only its square biases a weak form
    visible: float = 3e-3  # a smaller lack of fit is the back end's own error
    slight: float = 0.02  # an error, a residual or a correlation that calls for no more work
    minor: float = 0.04  # a relative residual within which terms are collinear, or one can be done without
    most: float = 0.9  # the share that counts as most of anything
    confirming: float = 0.5  # of a lack of fit: a term, a library or an error that removes more has found a cause
    least_share: float = 0.1  # of its usual value, the floor of a scale, so that nothing is scaled up without bound
    sharp: float = 0.04  # a relative standard error at which no other back end would improve a value by much
    unstable: float = 0.15  # one beyond which a term may only imitate another
    loose: float = 0.25  # one at which an interval spans a factor of three
    neighbours: int = 5  # their median survives two outliers
    pooled: int = 25  # values whose mean gives a local level, to a fifth of their scatter
    fewest_samples: int = 100  # that give a density to a tenth, or hold up a network of their own
    tested_samples: int = 2000  # enough to choose a model of the errors
    highest_order: int = 4  # of a derivative that is probed for: higher ones are mostly a surface's own error
    spare_degree: int = 2  # of a spline, above the highest derivative that is taken of it, which keeps the fourth order
    fewest_pieces: int = 4  # of a spline along an axis, however smooth the field is
    rolloff: float = 3  # the power by which a smooth spectrum falls: under a Gaussian tail, a huge level imitates width

    # Iterations
    alternations: int = 3  # at most, between a costly fit and the estimate that it rests on
    few_rounds: int = 5  # at most, of a correction or a retry that mostly succeeds in two
    most_steps: int = 30  # at most, of an iteration that has its own test of convergence
    fine_gain: float = 0.25  # the gain of a step of half a standard error, which ends a last fit
    coarse_gain: float = 2.5  # a gain that ends a fit on the way; new collocation points alone move a patch so much
    settled_share: float = 0.02  # a relative change that ends an iteration: its square is far below any noise
    hope: float = 4  # times its last gain, that a fit may still gain
    backoff: float = 4  # the factor by which a damping, a reach or a level may change in one step
    steady_damping: float = 1e-6  # hardly felt, and the same for all candidates, so that they can be compared
    shrinkage: float = 0.1  # the cost of a term as large as the left side, which keeps collinear ones from cancelling
    near_factor: float = 1.5  # times a cost, within which another is of the same fit
    most_parts: int = 64  # patches or windows, which bounds the time of a step

    # The errors
    first_noise: float = 1 / 3  # assumed until there are errors to look at
    bias_error: float = 0.5  # of an estimated bias; also the share of a residual that may lie along the terms
    variance_error: float = 0.03  # of a covariance, from its quadrature and the noise's own estimate
    slabs: int = 5  # that the jackknife leaves out in turn: thicker than the errors' reach
    modelled_lack_of_fit: float = 50  # the χ² counted where errors have a model: it doubles the price of a term
    constancy_samples: int = 10_000  # that show a change of a quarter of the noise
    reweighted: float = 0.15  # the typical change of the samples' weights that calls for another search
    least_calibration: float = 0.01  # of offsets and gains wherever there may be any: few sensors can hide theirs
    hole_samples: float = 16  # an empty box in which so many were due is a hole

    # A smooth surface, with no equation
    edf_charge: float = 3  # for a degree of freedom: above Akaike's 2, since derivatives suffer most from overfitting
    split_gain: float = 0.2  # the share of a small lack of fit that finer pieces must remove; of noise they remove less
    coarse_levels: int = 24  # sensors or frames: between more, a surface has too little freedom to ripple
    ripple_order: int = 3  # of the derivative that measures a ripple: three sensors still fix the free parabola
    ripple_cost: float = 300  # of a ripple as large as the field: a tenth lets some in, and ten times buys false terms

    # The networks. At a penalty weight of 1, a residual of 1% of the left side costs as much as an error of 1%.
    usual_weights: int = 500  # of one patch for one field in one space dimension: its step, 5 ms, is the unit of work
    depth: int = 4  # hidden layers, ...
    shared_width: int = 11  # ... with so many neurons, and one for each field: more patches cost less than wider ones
    first_gain: float = 2  # of the first layer's random weights, and the prior's size: features turn within the box
    first_damping: float = 1e-2  # for random weights, which are far from any minimum
    restart_damping: float = 1e-4  # for a fitted network whose problem has just changed
    curvature_samples: float = 4  # values for each weight, that estimate the curvature
    most_moved: int = 1600  # weights in one step: a factorisation of more costs more than a second step
    rounds: int = 8  # at most, of training, between which the noise or the collocation points are renewed
    easy: float = 0.18  # the share of a network's weights in use, below which no stronger fit is tried
    pool_in_space: int = 8192  # collocation points to draw from: about ten times those drawn
    points_per_weight: float = 1.6  # with fewer points than weights, a network obeys the equation only at the points
    even_share: float = 0.3  # of the points, drawn evenly, which bounds the quadrature weights
    error_draws: int = 4  # from the weights' uncertainty, which show where a network is free, and its bias
    penalty_weights: tuple[float, ...] = (0.003, 0.03, 0.3, 3.0)  # by steps that a few iterations can follow
    dear_effort: float = 16  # the work of a step at which a search takes a minute: slight errors then get no more
    close: float = 0.007  # a relative residual at which the equation counts as enforced
    large_penalty: float = 80  # in one patch, which shows its network to be at its limit
    far: float = 300  # the same before the last weight; a refit that starts further off takes a lower weight first

    # The weak form. A mode is half a wave across an axis, and its power is in multiples of the noise's.
    above_robust: float = 1.15  # an estimate of the noise that exceeds a robust one by more holds signal
    visible_power: float = 0.15  # the spline keeps modes with so much signal, which lose less than noise hides
    strong_power: float = 15  # test functions resolve modes with so much: the others say little of the coefficients
    tail: float = 1e-4  # of the signal's energy, that need not be in the strong modes; a hundredth of it in the visible
    atypical: float = 0.05  # of that energy, which a long tail may hold without moving the typical mode
    per_mode: float = 1.3  # pieces of a spline for each mode that it must resolve
    samples_per_cell: float = 2.5  # of the test functions, at least, along each axis: sums then equal integrals
    spline_degree: int = 7  # of the field: at six samples a wave it errs by a few millionths
    # Pieces of that spline for each test cell, so that it passes all the noise that the tests see. Beyond one space
    # dimension that is dear, and the tests are so few that what it misses biases nothing.
    pieces_per_cell: tuple[float, float] = (3, 2)
    largest_spline: float = 60_000  # pieces in all, which bounds the work for each flux
    gap: float = 2.5  # times the steps around it: samples are missing there, and not just uneven
    longest_axis: int = 1100  # samples in a window, whose matrices for each axis are dense
    oversampling: float = 4  # cells left for each visible mode by binning
    work_per_value: float = 2e3  # of a factorisation: about what reading and integrating the values cost ...
    most_work: float = 2e9  # ... but at most a twentieth of a second's
    least_information: float = 0.3  # of an uncensored reading's, below which the place counts as a hole
    bridging_rounds: int = 200  # of conjugate gradients across such a hole: its rim, which matters, settles first
    poor_cost: float = 3  # in χ² a residual: the unweighted choices of terms are tried only while refits are worse
    patience: float = 2  # refits that may fail to halve a lack of fit, before it gives up
    slow_modes: int = 64  # that are tested for a lack of fit by themselves
    fewest_values: int = 2500  # on fewer, in a lattice with many gaps, the other back ends are as quick, and sharper
    fewest_scattered: int = 15_000  # the same, where ...
    sparse: float = 1 / 3  # ... less than this share of the lattice is measured

    # The weak form under correlated errors
    correlated_tests: int = 320  # in a window: their covariance is dense, and is inverted many times
    correlated_total: int = 1500  # in all of an experiment's, which bounds the time
    correlated_spline: float = 2500  # pieces in all, each of which is a mode of every error
    correlated_lack_of_fit: float = 250  # the χ² that is counted: a term must then stand at eight standard errors
    bandwidths: tuple[float, ...] = (0.8, 0.25)  # of smooth errors, as shares of the tests' own; sums fill the gaps
    odd_sensors: int = 3  # at most, that are named: more are the instrument's usual scatter
    spare_terms: int = 2  # in the equation that gives the first estimate of the errors

    # The splines in time
    tests_a_piece: int = 4  # and unknowns of each state: order 8 at the knots, so that a few pieces follow a cycle
    first_pieces: int = 24  # of one record, before any is halved: so few cost nothing beside the calls
    most_pieces_in_time: int = 20_000  # bounds the memory of a step
    pause: float = 20  # times the steps around it: a gap that the equation is not followed across
    stepped: float = 0.6  # of an input's samples may differ from the last: a random binary one changes at half
    jump: float = 0.2  # a step that gets a knot of its own: smaller ones may be a converter's
    series_floor: float = 1e-4  # no sample counts as better: simulations and sensors seldom are
    turn: float = 2  # radians of a free oscillation in a piece, whose phase then errs by 2e-5
    longest_series: int = 200_000  # values: of more, the weak form has the first turn, since it bins them
    series_effort: float = 0.4  # the work of a refit for each thousand unknowns

    # The splines in space
    least_degree: int = 5  # along each axis: a wave of four pieces is then solved to a few parts in 10,000
    finer: float = 1.5  # times the pieces of an axis, at each step of the survey and from there to an equation
    most_mesh_work: float = 1e10  # operations of a factorisation: a tenth of a second
    test_reach: float = 6  # features on either side, in a first regression: with fewer, noise hides a fourth derivative
    weak_prior: float = 3e-4  # of the roughness penalty that suits a surface: a front is 30 times rougher, and biased
    steadying: float = 3e-3  # the same on a step, which keeps it linear where the samples say little
    surface_prior: float = 10  # the same for the surface that is shown, whose noise is all in its start and edges
    first_stiffness: float = 100  # of an equation over the samples, which takes the noise from the derivatives
    most_drifts: int = 160  # of an experiment, which double the time of a step

    # Unknown numbers and functions
    changes: float = 3  # by its spread, that a field or a function is taken to make across half its box
    usual_power: float = 2  # an exponent's: between mass action and a steep switch
    lag_margin: float = 1.3  # times the lags, for which the equations are not tested at first: room for them to move
    most_varied: int = 4  # unknowns or profiles that are searched together: the cost grows fast beyond
    draws: int = 48  # starts for each nonlinear parameter, that are tried on the smoothed samples, ...
    many_starts: int = 8  # ... of which so many are followed to their minima, as are so many for a hidden field, ...
    most_starts: int = 3  # ... and so many are fitted in full
    first_cycles: int = 16  # up to which an unknown frequency is scanned; twice as far while no peak stands out ...
    most_cycles: int = 1024  # ... up to this, at a third of a millisecond for each half cycle
    peak: float = 0.3  # the share of the residual's mean square that a frequency must explain to stand out
    draw_decades: float = 1.5  # around the typical size: dimensional analysis is seldom further off
    negative_draws: float = 0.25  # their share: scientists write their unknowns to be positive
    quick_cost_scale: float = 300  # the χ² that counts for all of a left side on the smoothed samples
    first_reach: float = 2  # a step then changes a nonlinear parameter by at most its size
    blurred: float = 0.15  # a relative residual by which noise alone parts a derivative from other terms, doubled
    curve_margin: float = 0.25  # of the data's range, by which a function's cosines reach past it on either side
    curve_modes: tuple[int, ...] = (21, 10, 5)  # half waves there, by its number of arguments: under 100 weights

    # The search. Distances from the best score are in term prices.
    term_price: float = 1.5  # times the logarithm of the sample count: Schwarz's 1, and more for trying many terms
    systematic_share: float = 0.2  # of the cost that is not noise: a false term can always soak up some of it
    contention: float = 2  # within this, a fit's own proposals are followed; beyond it, a refit is given up
    window: float = 3  # within this, a proposal is refitted
    trial_reach: float = 30  # within this, one gets a trial fit if it may be the best of a shorter length
    work: float = 40  # refits or rounds of training, for one patch of the usual size, ...
    fewest_refits: int = 10  # ... but at least so many refits; and so much work for trial fits
    first_terms: int = 12  # at most, in an equation's first proposal; later ones can grow past it ...
    growth: int = 3  # ... by so many
    from_each_size: int = 5  # equations of one length, so that the other lengths get their turn
    nearly_obeyed: float = 0.35  # a relative residual within which a surface nearly obeys another equation

    # The default library's growth
    many_terms: int = 5  # in an equation, that may imitate one; which a second derivative then fits as well
    hopeless: float = 0.7  # of a left side, left to process noise: the terms then account for under half of its square
    wide_charge: float = 4  # for a usual shape, which laws have a seventh as often as a plain power: twice the log
    widest: int = 450  # of the wider terms and their unknowns in all of an ODE's equations: a search of a few seconds
    few_fields: int = 2  # of an ODE, for which every pair gets its own terms
    angles: tuple[float, float] = (0.3, 200)  # ranges in radians: over less a sine is straight, and over more, noise
    shape_range: float = 1e3  # times its start, by which a shape's constant may move: further off, it is a plain power
    shape_factors: tuple[float, ...] = (1, 0.3, 3, 0.1, 0.03)  # on that start: a tangent reaches about a factor of two
    steepest: float = 30  # exponent of a switch: the samples cannot tell a steeper one from it

    # The plan and the verdict
    least_bound: float = 5000  # on the work, besides one unit for each value: half a minute's
    fewest_spare: int = 3  # samples beyond the unknowns: with fewer, the noise's own estimate means nothing
    most_probes: int = 400  # of the challenge, in all equations: its cost is then about that of two refits
    outside_bars: float = 1.5  # times the error bars: those of an experiment are often off by less
    forgiven_penalty: float = 3  # times the winner's penalty, up to which a rival's is not held against it

    @cached_property
    def tie(self) -> float:
        """The χ² at which one fit is `doubt` times as likely as another."""
        return -2 * math.log(self.doubt)

    @cached_property
    def suspect(self) -> float:
        """The standard deviations that are `rare`."""
        return NormalDist().inv_cdf(1 - self.rare / 2)

    @cached_property
    def most_lacking(self) -> float:
        """What is left beside `most`. An equation or an instrument that is further off is not nearly true."""
        return 1 - self.most

    @cached_property
    def refit_gain(self) -> float:
        """The gain that ends a refit: what a last fit may still gain when it ends."""
        return self.hope * self.fine_gain

    @cached_property
    def discrepancy_dof(self) -> float:
        """Of a variance that rests on the slabs along time and along space."""
        return 2 * self.slabs


TUNING = Tuning()
