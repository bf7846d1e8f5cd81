"""Every number that steers a discovery, with its reason. Costs are in χ², and sizes are shares of a field's spread.

A number that means the same in several back ends stands once, in the first three groups. Facts of statistics and of
floating point are not here, but named where they are used.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Levels of evidence
    doubt: float = 0.05  # a chance at which a claim is withheld; at its square, the equation is refuted
    rare: float = 0.01  # a chance at which the model of the errors gains a part, which costs little if false
    suspect: float = 2.5  # standard deviations, for the same purpose
    chance: float = 4  # standard deviations, which the best of a few dozen false tests seldom reaches
    tie: float = 6  # a χ² that gives odds of 20 to 1
    decisive: float = 25  # the χ² of five standard deviations
    standing_out: float = 5  # times the worst other sensor: normal scatter among 16 seldom reaches it

    # Sizes
    noise_floor: float = 1e-3  # no small network fits more closely, and only its square biases a weak form
    visible: float = 3e-3  # a smaller lack of fit is the back end's own error
    minor: float = 0.04  # a relative residual within which terms are collinear, or one can be done without
    most_lacking: float = 0.1  # of a left-hand side: an equation that leaves more is not nearly true
    most: float = 0.9  # the share that counts as most of anything
    confirming: float = 0.5  # of a lack of fit: a term or a library that removes more has found its cause
    least_share: float = 0.1  # of its usual value, the floor of a scale, so that nothing is scaled up without bound
    negligible: float = 1e-3  # a share, or a χ², that counts as nothing
    sharp: float = 0.04  # a relative standard error at which no other back end would improve a value by much
    unstable: float = 0.15  # one beyond which a term may only imitate another
    loose: float = 0.25  # one at which an interval spans a factor of three
    neighbours: int = 5  # their median error survives two more outliers
    pooled: int = 25  # values whose mean gives a local level, to a fifth of their scatter
    tested_samples: int = 2000  # enough to choose a model of the errors, and four for each weight of a network
    highest_order: int = 4  # of a derivative that is probed for: higher ones are mostly a surface's own error

    # Iterations
    alternations: int = 3  # at most, between a costly fit and the estimate that it rests on
    few_rounds: int = 5  # at most, of a correction or a retry that mostly succeeds in two
    most_steps: int = 30  # at most, of an iteration that has its own test of convergence
    fine_gain: float = 0.25  # the gain of a step of half a standard error, which ends a last fit
    coarse_gain: float = 2.5  # a gain that ends a fit on the way; new collocation points alone move a patch so much
    creep: float = 0.02  # of the equation's penalty or freedom, added to those gains, since it falls slowly for ever
    settled_share: float = 0.02  # a relative change that ends an iteration: its square is far below any noise
    hope: float = 4  # times its last gain, that a fit may still gain
    backoff: float = 4  # the factor by which a damping, a reach or a level may change in one step
    steady_damping: float = 1e-6  # hardly felt, and the same for all candidates, so that they can be compared
    shrinkage: float = 0.1  # the cost of a term as large as the left side, which keeps collinear ones from cancelling
    most_parts: int = 64  # patches or windows, which bounds the time of a step

    # The errors
    first_noise: float = 1 / 3  # assumed until there are errors to look at
    least_correlation: float = 0.02  # of neighbours' errors, below which they count as independent
    censored_share: float = 0.003  # of the readings at one extreme value, which marks a limit ...
    continuous_levels: int = 50  # ... if the others take more values than counts or steps do
    bias_error: float = 0.5  # of an estimated bias; also the share of a residual that may lie along the terms
    variance_error: float = 0.03  # of a covariance, from its quadrature and the noise's own estimate
    slabs: int = 5  # that the jackknife leaves out in turn: thicker than the errors' reach
    discrepancy_dof: float = 10  # of a variance that rests on those slabs and on estimated variance components
    modelled_lack_of_fit: float = 50  # the χ² counted where errors have a model: it doubles the price of a term
    constancy_samples: int = 10_000  # that show a change of a quarter of the noise

    # The networks' solver
    usual_weights: int = 500  # of one patch, whose step takes 5 ms and is the unit of work
    free_samples: float = 10  # for each weight, that estimate the curvature of a fit with no equation
    constrained_samples: float = 3  # the same under an equation, which leaves the samples less to do
    field_overlap: float = 0.7  # F fields share most weights, so each needs 1 / F^this of those samples
    most_moved: int = 1600  # weights in one step: a factorisation of more costs more than a second step
    first_damping: float = 1e-2  # for random weights, which are far from any minimum
    restart_damping: float = 1e-4  # for a fitted network whose problem has just changed
    release_damping: float = 1e-5  # keeps a step with no equation within reach of the linearisation
    least_damping: float = 1e-7  # the curvature is summed in float32
    usual_shortfall: float = 0.4  # of a step's promised gain: the damping is multiplied by its shortfall over this

    # The networks' collocation points
    pool_in_space: int = 2048  # doubled for each coordinate: ten times the points that are drawn, or more
    points_per_weight: float = 1.6  # with fewer points than weights, a network obeys the equation only at the points
    even_share: float = 0.3  # of the points, drawn evenly, which bounds the quadrature weights
    probes: int = 3  # draws from the weights' uncertainty, which show where a network is free ...
    probe_size: float = 0.1  # ... scaled down to stay linear
    wide_gap: float = 6  # times the gaps around it: a hole, and not just uneven sampling

    # The networks' first fit, with no equation
    width: int = 12  # of the hidden layers, which gives the usual weights for one field in one space dimension
    depth: int = 4  # hidden layers
    width_per_axis: int = 3  # for each further space dimension; an ODE has less
    width_per_field: int = 2  # for each further field, ...
    widened_fields: int = 4  # ... up to so many
    many_runs: int = 8  # experiments: beyond, if each has under a sample for each weight, ...
    small_width: float = 2 / 3  # ... the networks are so much narrower, and cost a quarter of the time and memory
    first_gain: float = 2  # of the first layer's random weights: features that turn within the box
    last_gain: float = 0.3  # of the last layer's: a start near the mean
    hidden_bias: float = 0.1  # the size of the later layers' random biases, which break the symmetry
    first_decay: float = 0.3  # a prior that allows weights of about 2
    decay_range: tuple[float, float] = (0.05, 2.0)  # for its estimate, which is poor while a fit is young
    rounds: int = 8  # at most, between which noise and prior are estimated anew
    round_steps: int = 3  # in each: few, so that noise and prior keep up with the fit
    edf_charge: float = 3  # for a degree of freedom: above Akaike's 2, since derivatives suffer most from overfitting
    easy: float = 0.18  # the share of a network's weights in use, below which no stronger fit is tried
    deepest: int = 6  # splits of a patch in two
    fewest_samples: int = 100  # in half a patch
    signal_per_edf: float = 2.5  # what a fit of pure noise may gain for each degree of freedom, ...
    least_signal: float = 75  # ... and besides: networks seek out the luckiest bumps, and gain a further -6 ± 12

    # The networks under an equation. At weight 1, a residual of 1% of the left side costs as much as an error of 1%.
    penalty_weights: tuple[float, ...] = (0.003, 0.03, 0.3, 3.0)  # by steps that a few iterations can follow
    heaviest_weight: float = 30.0  # where the penalty stays small
    close: float = 0.007  # a relative residual at which the equation counts as enforced
    large_penalty: float = 80  # in one patch, which shows its network to be at its limit
    early_large_penalty: float = 640  # the same before the last weight, where more training may still cure it
    small_penalty: float = 20  # of all patches, below which a heavier weight does not shrink the coefficients
    full_small_penalty: float = 8  # the same with the whole library, which is easier to obey
    most_splits: int = 3  # rounds of them in the full-model fit, ...
    extra_splits: int = 2  # ... and more at the last weight, if the mean square of the errors is within ...
    near_factor: float = 1.5  # ... so many times that of the fit with no equation
    precise: float = 0.015  # errors so small need no more networks, ...
    dear_effort: float = 16  # ... if a step is already so much work that a search takes a minute
    settle_steps: int = 4  # on one set of collocation points, before the networks learn to dodge them
    dodged: float = 1.5  # the rise of the penalty on new points that shows the old ones to have been dodged
    refit_gain: float = 1  # for each patch, the gain that ends a refit, which must resolve a tie
    polish_creep: float = 0.003  # in place of `creep`, in the last training
    polish_rounds: int = 12  # at most, of that training
    far: float = 300  # a penalty for each patch, beyond the origin's, from which a refit starts at a lower weight, ...
    most_decades: int = 3  # ... by at most so many powers of ten
    bias_draws: int = 8  # of the surface's errors, which give the bias to a small part of a standard error

    # The networks with fixed sensors or few frames
    coarse_levels: int = 24  # of an axis: between more, one network has too few weights to ripple
    ripple_order: int = 3  # of the derivative that measures a ripple: three sensors still fix the free parabola
    ripple_cost: float = 300  # of a ripple as large as the field: a tenth lets some in, and ten times buys false terms
    free_ripple_cost: float = 0.5  # more with no equation, for each sample: many would pay for ripples that fit noise
    most_ripple: float = 0.75  # times the share of sensors that test an equation: with more, the data are aliased
    split_gain: float = 0.2  # the share of a smaller lack of fit that a split must remove; of noise it removes little

    # The networks' random effects: offsets, gains and drifts of sensors
    least_calibration: float = 0.01  # of offsets and gains once there are any: few sensors can hide theirs
    fewest_named: int = 6  # sensors: with fewer, boundary conditions leave it open which one is off

    # The weak form's resolution. A mode is half a wave across an axis, and its power is in multiples of the noise's.
    mean_over_median: float = 1.1  # a mean power that exceeds the median's estimate by more holds signal
    visible_power: float = 0.15  # the spline keeps modes with so much signal, which lose less than noise hides
    strong_power: float = 15  # test functions resolve modes with so much: the others say little of the coefficients
    tail: float = 1e-4  # of the signal's energy, that need not be in the strong modes; a hundredth of it in the visible
    atypical: float = 0.05  # of that energy, which a long tail may hold without moving the typical mode
    cells_per_mode: float = 1.2  # of the test functions, for each strong mode ...
    cells_per_typical: float = 1.5  # ... and at least for each typical one; the first choice of terms damps the faster
    fewest_cells: int = 5  # along an axis of a window: a floor for fields that are smooth along it
    samples_per_cell: float = 2.5  # at least, along each axis: sums then equal integrals
    test_smoothness: int = 2  # their degree, above the highest derivative that they take
    spline_degree: int = 7  # of the field: at six samples a wave it errs by a few millionths
    pieces_per_mode: float = 1.3  # of that spline, for each visible mode ...
    # ... and for each test cell, so that it passes all the noise that the tests see. Beyond one space dimension that
    # is dear, and the tests are so few that what it misses biases nothing.
    pieces_per_cell: tuple[float, float] = (3, 2)
    largest_spline: float = 60_000  # pieces in all, which bounds the work for each flux
    points_per_piece: float = 1.5  # of the quadrature, so that products of the field do not alias ...
    fewest_points: int = 4  # ... and in each test cell
    gap: float = 2.5  # steps of an axis, across which a window is cut if most steps are not half as long
    longest_axis: int = 1100  # samples in a window, whose matrices for each axis are dense ...
    most_pieces: int = 400  # ... and visible modes
    oversampling: float = 4  # cells left for each visible mode by binning
    work_per_value: float = 2e3  # of a factorisation: about what reading and integrating the values cost ...
    least_work: float = 2e8  # ... but at least a few milliseconds' worth ...
    most_work: float = 2e9  # ... and at most a twentieth of a second's
    whole_share: float = 0.95  # of the samples: if the windows hold fewer, the result says so

    # The weak form's noise, holes and fits
    raised: float = 1.2  # times the cells' own estimate of the noise, beyond which the spectrum's holds a feature
    least_information: float = 0.3  # of an uncensored reading's, below which the place counts as a hole
    steep: float = 2  # times the noise: a box whose readings spread more has no one level
    bridging_rounds: int = 200  # of conjugate gradients across such a hole: its rim, which matters, settles first
    hole_samples: float = 16  # an empty box in which so many were due is a hole
    hole_variance: float = 30  # of the error in a hole, to the field's: so large that the hole has no say
    density_samples: float = 200  # in the box that gives the local density of samples, to 7%
    passed_power: float = 2  # the Wiener filter passes modes with more, which noise seldom has
    most_filled: float = 0.5  # of the samples, that the filter may use up
    poor_cost: float = 3  # in χ² a residual: the unweighted choices of terms are tried only while refits are worse
    squared_noise: float = 0.05  # noise below this has a square too small to count in the covariance
    weak_patience: float = 2  # refits that may fail to halve a lack of fit, before the weak form gives up
    slow_modes: int = 64  # that are tested for a lack of fit by themselves
    fewest_values: int = 2500  # on fewer, in a lattice with many gaps, the networks are as quick and more precise
    fewest_scattered: int = 15_000  # the same, where ...
    sparse: float = 1 / 3  # ... less than this share of the lattice is measured

    # The weak form under correlated errors
    correlated_tests: int = 320  # in a window: their covariance is dense, and is inverted many times
    correlated_total: int = 1500  # in all of an experiment's, which bounds the time
    correlated_windows: int = 24  # at most, since each has a dense covariance for every component
    correlated_band: float = 12  # times the typical mode: what is visible beyond it is taken for the errors' own
    correlated_spline: float = 2500  # pieces in all, each of which is a mode of every error
    correlated_rounds: int = 2  # of a refit: the variance components move the covariance more than a third would
    correlated_lack_of_fit: float = 250  # the χ² that is counted: a term must then stand at eight standard errors
    bandwidths: tuple[float, ...] = (0.8, 0.25)  # of smooth errors, as shares of the tests' own; sums fill the gaps
    rolloff: float = 3  # the power by which their spectra fall: with a Gaussian tail, a huge level passes for width
    projected: float = 0.4  # of the residuals, that the library may take up before only the active terms are left out
    also_named: float = 0.6  # the share above which a second cause is named: white noise leaks up to half into one
    spare_terms: int = 2  # in the equation that gives the first estimate of the errors
    odd_sensors: int = 3  # at most, that are named: more are the instrument's usual scatter

    # The splines
    tests_a_piece: int = 4  # and unknowns of each state: order 8 at the knots, so that a few pieces follow a cycle
    first_pieces: int = 24  # of one record, before any is halved: so few cost nothing beside the calls ...
    fewest_pieces: int = 4  # ... but of many experiments, each has fewer, down to this
    most_pieces_in_time: int = 20_000  # bounds the memory of a step
    pause: float = 20  # times the steps around it: a gap that the equation is not followed across
    stepped: float = 0.6  # of an input's samples may differ from the last: a random binary one changes at half
    jump: float = 0.2  # a step that gets a knot of its own: smaller ones may be a converter's
    series_floor: float = 1e-4  # no sample counts as better: simulations and sensors seldom are
    level_fall: float = 10  # process noise shrinks by at most the square of this in a step, so the states can follow
    shrinkage_dof: float = 4  # of Student's t, as a prior whose tail lets the data insist on a large term
    turn: float = 2  # radians of a free oscillation in a piece, whose phase then errs by 2e-5
    echo_reach: int = 8  # times the lag at which errors cease to be correlated, within which they must not be again ...
    echo: float = 3  # ... by more than so many times the chance square: errors that repeat are no noise
    process_lack_of_fit: float = 0.25  # of the process noise's degrees of freedom, that count as lack of fit
    longest_series: int = 200_000  # values: of more, the weak form has the first turn, since it bins them
    reweighted: float = 0.15  # the typical change of the samples' weights that calls for another search
    series_effort: float = 0.4  # the work of a refit for each thousand unknowns

    # The splines in space
    least_degree: int = 5  # along each axis: a wave of four pieces is then solved to a few parts in 10,000 ...
    spare_degree: int = 2  # ... and so far above the highest derivative, which keeps the fourth order
    finer: float = 1.5  # times the pieces of an axis, at each step of the survey and from there to an equation
    most_mesh_work: float = 1e10  # operations of a factorisation: a tenth of a second
    test_reach: float = (
        6  # features on either side, for a first regression: with fewer, noise hides a fourth derivative
    )
    weak_prior: float = 3e-4  # of the roughness penalty that suits a surface: a front is 30 times rougher, and biased
    steadying: float = 3e-3  # the same on a step, which keeps it linear where the samples say little
    surface_prior: float = 10  # the same for the surface that is shown, whose noise is all in its start and edges
    first_stiffness: float = 100  # of an equation over the samples, which takes the noise from the derivatives
    solution_patience: float = 6  # refits that may fail to halve a lack of fit: a far solution proposes poorly
    first_effect: float = 0.02  # of sensors' offsets, gains and noise, in the first search
    largest_effect: float = 0.1  # under a looser prior, random effects would take over the signal
    most_drifts: int = 160  # of an experiment, which double the time of a step

    # Unknown numbers and functions
    changes: float = 3  # by its spread, that a field or a function is taken to make across half its box
    usual_lag: float = 0.3  # of the time for one such change
    usual_power: float = 2  # an exponent's: between mass action and a steep switch
    lag_margin: float = 1.3  # times the lags, for which the equations are not tested at first: room for them to move
    most_varied: int = 4  # unknowns or profiles that are searched together: the cost grows fast beyond
    draws: int = 48  # starts for each nonlinear parameter, that are tried on the smoothed samples, ...
    many_starts: int = 8  # ... of which so many are followed to their minima, as are so many for a hidden field, ...
    most_starts: int = 3  # ... and so many are fitted in full
    rivals_a_side: int = 2  # nearest draws, twice for each unknown, that one must beat to be the floor of a valley
    first_cycles: int = 16  # up to which an unknown frequency is scanned; twice as far while no peak stands out ...
    most_cycles: int = 1024  # ... up to this, at a third of a millisecond for each half cycle
    peak: float = 0.3  # the share of the residual's mean square that a frequency must explain to stand out
    draw_decades: float = 1.5  # around the typical size: dimensional analysis is seldom further off
    negative_draws: float = 0.25  # their share: scientists write their unknowns to be positive
    mirror_price: float = 2  # for each negative value or large phase of a start: more than its cost is off by
    quick_cost_scale: float = 300  # the χ² that counts for all of a left side on the smoothed samples
    first_reach: float = 2  # a step then changes a nonlinear parameter by at most its size
    local_steps: int = 60  # on the coefficients' quadratic, which cost microseconds
    blurred: float = 0.15  # a relative residual by which noise alone parts a derivative from other terms, doubled
    reaches: int = 7  # that are tried for a function's spectrum: each about 1.6 times the last
    amplitudes: int = 50  # the same for its variance: each twice the last
    shaped_patience: float = 3  # times the plain search's: among so many terms, the first few choices often miss
    profile_beam: int = 2  # sets of varying terms of each size that are extended
    curve_margin: float = 0.25  # of the data's range, by which a function's cosines reach past it on either side
    curve_modes: tuple[int, ...] = (21, 10, 5)  # half waves there, by its number of arguments: under 100 weights
    curve_rolloff: float = 4  # the power by which its spectrum falls: three smooth derivatives, and room for a feature
    curve_points: int = 41  # along each argument, at which it is tabulated: about three to each half wave

    # The search. Distances from the best score are in term prices.
    term_price: float = 1.5  # times the logarithm of the sample count: Schwarz's 1, and more for trying many terms
    systematic_share: float = 0.2  # of the cost that is not noise: a false term can always soak up some of it
    contention: float = 2  # within this, a fit's own proposals are followed; beyond it, a refit is given up
    window: float = 3  # within this, a proposal is refitted
    trial_reach: float = 30  # within this, one gets a trial fit if it may be the best of a shorter length
    work: float = 40  # refits or rounds of training, for one patch of the usual size, ...
    fewest_refits: int = 10  # ... but at least so many refits
    trial_work: float = 12  # the same for trial fits; none if that is less than three
    first_terms: int = 12  # at most, in an equation's first proposal; later ones can grow past it ...
    growth: int = 3  # ... by so many
    from_each_size: int = 5  # equations of one length, so that the other lengths get their turn
    nearly_obeyed: float = 0.35  # a relative residual within which a surface nearly obeys another equation

    # The default library's growth
    many_terms: int = 5  # in an equation, that may imitate one; which a second derivative then fits as well
    lacking_share: float = 0.02  # of a left side, left to process noise: less is what the integrals and splines leave
    hopeless: float = 0.7  # the same, beyond which no first-order equation is likely: the terms account for under half
    wide_charge: float = 4  # for a usual shape, which laws have a seventh as often as a plain power: twice the log
    widest: int = 450  # of the wider terms and their unknowns in all of an ODE's equations: a search of a few seconds
    few_fields: int = 2  # of an ODE, for which every pair gets its own terms
    angles: tuple[float, float] = (0.3, 200)  # ranges in radians: over less a sine is straight, and over more, noise
    undershoot: float = 0.1  # of its largest value, by which noise may take a positive field below zero
    shape_range: float = 1e3  # times its start, by which a shape's constant may move: further off, it is a plain power
    shape_factors: tuple[float, ...] = (1, 0.3, 3, 0.1, 0.03)  # on that start: a tangent reaches about a factor of two
    steepest: float = 30  # exponent of a switch: the samples cannot tell a steeper one from it

    # The plan and the verdict
    least_bound: float = 5000  # on the work, besides one unit for each value: half a minute's
    fewest_spare: int = 3  # samples beyond the unknowns: with fewer, the noise's own estimate means nothing
    most_probes: int = 400  # of the challenge, in all equations: its cost is then about that of two refits
    outside_bars: float = 1.5  # times the error bars: those of an experiment are often off by less
    forgiven_penalty: float = 3  # times the winner's penalty, up to which a rival's is not held against it
    penalty_noise: float = 1.5  # times the root of those penalties: how much they blur a comparison
    lack_of_fit_blur: float = 0.1  # the share of a lack of fit that does the same
    undefined: float = 0.01  # the share of the domain on which an active term may be undefined


TUNING = Tuning()
