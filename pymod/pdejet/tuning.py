"""Every number that steers a discovery, with its reason. Costs are in χ², and sizes are shares of a field's spread.

Facts of statistics and of floating point are not here, but named where they are used.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The solver
    free_samples: float = 10  # for each weight, that estimate the curvature of a fit with no equation
    constrained_samples: float = 3  # the same under an equation, which leaves the samples less to do
    field_overlap: float = 0.7  # F fields share most weights, so each needs 1 / F^this of those samples
    most_moved: int = 1600  # weights in one step: a factorisation of more costs more than a second step
    least_curvature: float = 1e-3  # of the mean: a weight that nothing depends on is still damped
    first_damping: float = 1e-2  # for random weights, which are far from any minimum
    restart_damping: float = 1e-4  # for a fitted network whose problem has just changed
    least_damping: float = 1e-7  # the curvature is summed in float32
    shortfalls: tuple[float, ...] = (0.1, 0.3, 0.5, 1)  # shares of a step's promised gain that did not come ...
    damping_factors: tuple[float, ...] = (0.25, 0.5, 1, 2, 4)  # ... and what the damping is multiplied by up to each
    corrections: int = 5  # chord iterations: together they cost about one more factorisation
    retries: int = 5  # of a failed step, ...
    retry_damping: float = 3  # ... each with so many times the damping
    steady_damping: float = 1e-6  # the same for all candidates, so that their degrees of freedom can be compared
    release_damping: float = 1e-5  # keeps a step with no equation within reach of the linearisation

    # Collocation
    pool_in_time: int = 256  # points for an ODE: a patch holds only a few cycles
    pool_in_space: int = 2048  # doubled for each coordinate: ten times the points that are drawn, or more
    points_per_weight: float = 1.6  # with fewer points than weights, a network obeys the equation only at the points
    even_share: float = 0.3  # of the points, drawn evenly, which bounds the quadrature weights
    probes: int = 3  # draws from the weights' uncertainty, which show where a network is free ...
    probe_size: float = 0.1  # ... scaled down to stay linear
    wide_gap: float = 6  # times the gaps around it: a hole, and not just uneven sampling

    # Fixed sensors and few frames
    coarse_levels: int = 24  # of an axis: between more, one network has too few weights to ripple
    rough_order: int = 3  # of the derivative that measures a ripple: three sensors still fix the parabola that is free
    rough_cost: float = 300  # of a ripple as large as the field: a tenth lets some in, and ten times buys false terms
    free_rough_cost: float = 0.5  # more in the survey, for each sample: many would pay for ripples that fit their noise
    most_ripple: float = 0.75  # times the share of sensors that test an equation: with more, the data are aliased
    fewest_sensors: int = 8  # or frames, in half a patch: twice what a fourth derivative takes for its boundaries
    spaced_samples: int = 2000  # of long records, among which errors are compared: four for each weight
    most_drift: float = 0.3  # larger errors may be detail that only many splits will catch
    split_gain: float = 0.2  # the share of a smaller pattern that a split must remove; of noise it removes little
    rough_points: int = 512  # in a patch, for each field and coarse axis: about one for each weight

    # Noise
    noise_floor: float = 1e-3  # no small network is trusted to fit more closely
    neighbours: int = 5  # their median error survives two more outliers
    rare: float = (
        0.01  # the chance below which a test adds a part to the model of the errors, which costs little if false
    )
    growth_samples: int = 3000  # enough to choose how the noise grows with the signal
    least_noise_share: float = 0.1  # of the samples, that count as unfitted however free the networks are

    # The survey
    width: int = 12  # of the hidden layers, for one field in one space dimension: about 500 weights, a step in 5 ms
    depth: int = 4  # hidden layers
    many_runs: int = 8  # experiments, of which each has a network: beyond, if each has under ...
    small_run: int = 500  # ... a sample for each weight, ...
    small_width: float = 2 / 3  # ... the networks are so much narrower, and cost a quarter of the time and memory
    width_per_axis: int = 3  # for each further space dimension; an ODE has less
    width_per_field: int = 2  # for each further field, ...
    widened_fields: int = 4  # ... up to so many
    first_gain: float = 2  # of the first layer's random weights: features that turn within the box
    last_gain: float = 0.3  # of the last layer's: a start near the mean
    hidden_bias: float = 0.1  # the size of the later layers' random biases, which break the symmetry
    first_noise: float = 1 / 3  # assumed until there are errors to look at
    first_decay: float = 0.3  # a prior that allows weights of about 2
    decay_range: tuple[float, float] = (0.05, 2.0)  # for its estimate, which is rough while a fit is young
    least_spread: float = 0.1  # of all experiments': a quiet one is not scaled up without bound
    rounds: int = 8  # at most, between which noise and prior are estimated anew
    round_steps: int = 3  # in each: few, so that noise and prior keep up with the fit
    round_gain: float = 5  # a round that gains less is not worth another
    edf_charge: float = 3  # for a degree of freedom: above Akaike's 2, since derivatives suffer most from overfitting
    easy: float = 0.18  # the share of a network's weights in use, below which no stronger fit is tried
    least_correlation: float = 0.02  # of neighbours' errors, that is worth more networks
    deepest: int = 6  # splits in the survey
    fewest_samples: int = 100  # in half a patch, ...
    fewest_levels: int = 4  # ... at so many values of each coordinate
    signal_per_edf: float = 2.5  # what a fit of pure noise may gain for each degree of freedom, ...
    least_signal: float = 75  # ... and besides: networks seek out the luckiest bumps, and gain a further -6 ± 12

    # Enforcing an equation. At tightness 1, a residual of 1% of the left side costs as much as an error of 1%.
    tightnesses: tuple[float, ...] = (0.003, 0.03, 0.3, 3.0)  # by steps that a few iterations can follow
    tightest: float = 30.0  # where the networks have room
    close: float = 0.007  # a relative residual at which the equation counts as enforced
    strain: float = 80  # a violation in one patch that shows its network to be at its limit
    loose_strain: float = 640  # the same before the last tightness, where more training may still cure it
    room: float = 20  # a violation of all patches below which tightening does not shrink the coefficients
    opening_room: float = 8  # the same with the whole library, which is easier to obey
    most_splits: int = 3  # rounds of them in the opening, ...
    extra_splits: int = 2  # ... and more at the last tightness, if the fit is still near the data, ...
    near: float = 0.02  # ... which is within this ...
    near_factor: float = 1.5  # ... and so many times the free fit's mean square
    most_patches: int = 64  # bounds the time of a step
    shrinkage: float = 0.1  # the cost of a term as large as the left side: it only keeps lookalikes from cancelling
    least_change: float = 1e-3  # the mean square of a left side in scaled units, below which it counts as this
    settle_steps: int = 4  # on one set of collocation points, before the networks learn to dodge them
    loose_gain: float = 3  # for each patch: a step's gain that ends a stage on the way ...
    refit_gain: float = 1  # ... that ends a refit, which must resolve a tie of 6 ...
    polish_gain: float = 0.3  # ... and that ends the last training
    violation_share: float = 0.02  # of the violation, added to those: it falls slowly and for ever ...
    polish_share: float = 0.003  # ... but is followed further in the last training
    dodged: float = 1.5  # the rise of the violation on new points that shows the old ones to have been dodged
    steady_cost: float = 2  # for each patch: new points alone move the cost by about this much ...
    steady_step: float = 0.2  # ... and in χ², a move of the coefficients that is under half a standard error
    refit_rounds: int = 3  # of steps and new points
    polish_work: float = 50  # rounds of one patch of 500 weights, ...
    polish_rounds: int = 12  # ... but at most so many
    far: float = 300  # a violation for each patch, beyond the origin's own, from which a refit starts loosely
    most_decades: int = 3  # of that loosening
    hope: float = 4  # times its last gain, that a refit may still gain
    bias_draws: int = 8  # of the surface's errors, which give the bias to a small part of a standard error
    bias_error: float = 0.5  # of that bias, whose draws only stand in for what the networks cannot resolve
    residual_bias: float = 0.25  # of the residual's mean square, that may lie along the terms and so bias them

    # The weak form. A mode is half a wave across an axis, and its power is in multiples of the noise's.
    resolved: float = 1e-3  # detail below this is left out even of clean data: its square is all that biases a flux
    mean_over_median: float = 1.1  # a mean power that exceeds the median's estimate by more holds signal
    visible_power: float = 0.15  # the spline keeps modes with so much signal, which lose less than noise hides
    strong_power: float = 15  # test functions resolve modes with so much: the others say little of the coefficients
    tail: float = 1e-4  # of the signal's energy, that need not be in the strong modes; a hundredth of it in the visible
    atypical: float = 0.05  # of that energy, which a long tail may hold without moving the typical mode
    cells_per_mode: float = 1.2  # of the test functions, for each strong mode ...
    cells_per_typical: float = 1.5  # ... and at least for each typical one, or else the window is cut
    fewest_cells: int = 5  # along an axis of a window: a floor for fields that are smooth along it
    samples_per_cell: float = 2.5  # at least, along each axis: sums then equal integrals
    test_smoothness: int = 2  # their degree, above the highest derivative that they take
    spline_degree: int = 7  # of the field: at six samples a wave it errs by a few millionths
    end_piece: float = 1  # samples for each degree, in its first and last piece: fewer would amplify their noise
    pieces_per_mode: float = 1.3  # of that spline, for each visible mode ...
    # ... and for each test cell, so that it passes all the noise that the tests see. Beyond one space dimension that
    # is dear, and the tests are so few that what it misses biases nothing.
    pieces_per_cell: tuple[float, float] = (3, 2)
    largest_spline: float = 60_000  # pieces in all, which bounds the work for each flux
    points_per_piece: float = 1.5  # of the quadrature, so that products of the field do not alias ...
    fewest_points: int = 4  # ... and in each test cell
    gap: float = 2.5  # steps of an axis, across which a window is cut, ...
    ungapped: float = 0.9  # ... if this share of the steps is not half as long
    longest_axis: int = 1100  # samples in a window, whose matrices for each axis are dense ...
    most_pieces: int = 400  # ... and visible modes
    oversampling: float = 4  # cells left for each visible mode by binning
    work_per_value: float = 2e3  # of a factorisation: about what reading and integrating the values cost ...
    least_work: float = 2e8  # ... but at least a few milliseconds' worth ...
    most_work: float = 2e9  # ... and at most a twentieth of a second's
    most_windows: int = 64  # bounds the time; of more, an even spread is taken
    whole_share: float = 0.95  # of the samples: if the windows hold fewer, the result says so
    uneven_cells: float = 0.1  # the share of cells whose noise must differ, before all get their own
    raised: float = 1.2  # times the cells' own estimate of the noise, beyond which the spectrum's holds a feature
    smoothing_mode: float = 1.5  # times the typical mode: faster ones are damped in the first choice of terms
    censored_share: float = 0.003  # of the readings at one extreme value, which marks a limit ...
    continuous_levels: int = 50  # ... if the others take more values than counts or steps do
    censored_box: float = 25  # readings whose mean is the local level there, to a fifth of the noise
    censoring_rounds: int = 4  # of Fisher's scoring, each from the last one's local level
    least_information: float = 0.3  # of an uncensored reading's, below which the place counts as a hole
    steep: float = 2  # times the noise: a box whose readings spread more has no one level
    bridging_rounds: int = 200  # of conjugate gradients across such a hole: its rim, which matters, settles first
    hole_samples: float = 16  # an empty box in which so many were due is a hole
    hole_variance: float = 30  # of the error in a hole, to the field's: so large that the hole has no say
    density_samples: float = 200  # in the box that gives the local density of samples, to 7%
    filling_rounds: int = 40  # of the Wiener filter, which bounds its time on large gaps
    filling_gain: float = 0.01  # a round that lowers the noise by less is the last
    pooled_modes: float = 25  # whose mean power sets the filter, to 30% ...
    passed_power: float = 2  # ... if it is above this, which noise seldom is
    most_filled: float = 0.5  # of the samples, that the filter may use up
    opening_cost: float = 3  # in χ² a residual: the unweighted choices are tried only while refits are worse
    squared_noise: float = 0.05  # noise below this has a square too small to count in the covariance
    weak_patience: float = 2  # refits that may fail to halve a pattern, before the weak form gives up
    weak_rounds: int = 6  # of a refit, at most: it stops once the coefficients settle
    settled_step: float = 2  # in χ²: the round after a step this small would move a tenth as far
    variance_error: float = 0.03  # of the covariance, from its quadrature and the noise's own estimate
    slow_modes: int = 64  # that are tested for a pattern by themselves
    sharp: float = 0.04  # the standard error of every coefficient, relative to it, at which the answer stands
    seeding: float = 0.2  # the same, within which the networks need only tell its close rivals apart
    fewest_values: int = (
        2500  # on fewer that leave much of a lattice empty, the networks are about as quick, and better
    )
    fewest_scattered: int = 15_000  # the same, where ...
    sparse: float = 1 / 3  # ... less than this share of the lattice is measured

    # The weak form, where the errors are not independent noise
    rough_tests: int = 320  # in a window: their covariance is dense, and is inverted many times
    rough_total: int = 1500  # in all of an experiment's, which bounds the time
    rough_windows: int = 24  # at most, since each has a dense covariance for every component
    rough_band: float = 12  # times the typical mode: what is visible beyond it is taken for the errors' own
    rough_spline: float = 2500  # pieces in all, each of which is a mode of every error
    bandwidths: tuple[float, ...] = (0.8, 0.25)  # of smooth errors, as shares of the tests' own; sums fill the gaps
    rolloff: float = 3  # the power by which their spectra fall: with a Gaussian tail, a huge level passes for width
    level_rounds: int = 30  # of their estimate, at most, ...
    level_change: float = 0.02  # ... until the covariance changes by less than this
    projected: float = 0.4  # of the residuals, that the library may take up before only the active terms are left out
    least_level: float = 1e-3  # a share of the residuals below which a component is left out
    named: float = 0.1  # the share of those that it can reach, above which the largest is named ...
    also_named: float = 0.6  # ... and the others: white noise alone leaks up to half into the widest band
    rough_rounds: int = 2  # of a refit: the levels move the covariance more than a third would
    spare_terms: int = 2  # in the equation that gives the first estimate of the errors
    calibrations: int = 3  # searches at most, each under the errors that the last one's winner left
    rough_pattern: float = 250  # the χ² that counts as not noise: a term must then stand at eight standard errors
    doubtful: float = 25  # five standard errors: a term that gains more but is not taken leaves the answer open
    confirming: float = 0.5  # of the best solution's misfit: a term that removes most of it comes back at large scales
    odd_sensors: int = 3  # at most, that are named: more are the instrument's usual scatter
    standing_out: float = 5  # times the worst of the others: normal scatter among 16 sensors seldom reaches it
    slabs: int = 5  # that the jackknife leaves out in turn: thicker than the errors' reach
    rough_dof: float = 10  # of a variance that rests on those slabs and on the estimated levels
    explained: float = 0.9  # the share of the change that counts as most
    unstable: float = 0.15  # a relative standard error beyond which a term may only stand in for a missing one

    # The networks, where sensors have faults
    fewest_for_faults: int = 300  # values: fewer cannot size them beside a whole library, so only the winner gets them
    dear_effort: float = 16  # an effort beyond which a search takes a minute, ...
    precise: float = 0.01  # ... and which is not raised for a fit that is already so close to the data
    faulty_pattern: float = 50  # the χ² that counts as not noise under faults, whose sizes rest on few sensors or modes
    faulty_blur: float = 20  # in χ²: how far other likely sizes of the faults would move the gap between two rivals
    # Under a tighter equation, the linearisation does not reach as far as other equations
    inquiry_tightness: float = 0.3
    # Of the fields' spread: a larger pattern is taken for the equation's error, and not the instrument's
    largest_drift: float = 0.15
    # Of the left-hand side: an equation that evidently lacks a larger term is not nearly true
    most_lacking: float = 0.1
    highest_probe: int = 4  # order of a derivative: the networks' higher ones are mostly their own error
    generous: float = 0.1  # offsets and gains, under which the shorter equation is sought that they would help most
    # Added to a tie, as the gain of a library's term that leaves the answer open: simple ones are few
    doubt_per_factor: float = 3
    evident_term: float = 16  # the gain of any term that the best of a few dozen false ones seldom reaches
    odd_sensor: float = 4  # times any other sensor's offset or gain, from which one is named ...
    fewest_named: int = 6  # ... if there are so many: with fewer, boundary conditions leave it open which one is off
    first_fault: float = 0.03  # from which the estimates start: from far above, a round gets most of the way
    # Under a looser prior the faults would take over the signal; the data can still demand more
    largest_fault: float = 0.1
    # Of offsets and gains once there are faults: few sensors can hide theirs from the estimate
    least_calibration: float = 0.01
    size_rounds: int = 12  # of MacKay's update, after which only sizes that hardly matter still move
    # Standard deviations of the errors' power along a kind of row, from which its size is worth estimating
    suspect: float = 3
    # The fall of the deviance that shows faults, which chance gives to less than one fit in a hundred
    evident_faults: float = 15
    most_records: int = 32  # of a field in a patch: more would each have too few rows to follow a drift
    fault_rows: int = 160  # for all records of a patch, which adds about a third to the time of a step
    samples_a_row: int = 4  # at least, so that the next octave can be measured too

    # Records in time alone
    tests_a_piece: int = 4  # and unknowns of each state: order 8 at the knots, so that a few pieces follow a cycle
    first_pieces: int = 24  # of one record, before any is halved: so few cost nothing beside the calls ...
    fewest_pieces: int = 4  # ... but of many experiments, each has fewer, down to this
    most_pieces_in_time: int = 20_000  # bounds the memory of a step
    fewest_to_halve: int = 12  # samples in a piece: its quarters then have about as many unknowns as samples
    pattern_sigmas: float = 2.5  # of the errors' correlation, at which a piece is halved: a needless cut is cheap
    pause: float = 20  # times the steps around it: a gap that the equation is not followed across
    stepped: float = 0.6  # of an input's samples may differ from the last: a random binary one changes at half
    jump: float = 0.2  # a step that gets a knot of its own: smaller ones may be a converter's
    run_reach: int = 15  # samples over which runs of equal readings are averaged, lest chance runs set the weights
    step_variance: float = 25  # times the usual: a difference that is five deviations out is a step, and not noise
    series_floor: float = 1e-4  # no sample counts as better: simulations and sensors seldom are
    series_steps: int = 25  # of a refit, at most
    series_gain: float = 0.3  # a change of the score that ends it, which must resolve a tie of 6, ...
    freedom_share: float = 0.01  # ... and so much more for each degree of freedom of the forces
    longest_step: float = 1  # of a state, within which its linearisation says something
    settled_length: float = 0.03  # a step of a state whose square is far below any noise that can move it so far
    level_tries: int = 4  # solves of one linearisation, ...
    level_jump: float = 4  # ... while a force's level grows by more than this
    level_fall: float = 10  # it shrinks by at most the square of this in a step, so that the states can follow
    least_freedom: float = 1e-3  # of a force: less is the rounding of the leverages
    shrinkage_dof: float = 4  # of Student's t, as a prior whose tail lets the data insist on a large term
    force_price: float = 1  # in term prices: its level is one more unknown
    mesh_error: float = 1  # in χ², that all pieces together may err by; beyond it, those with their share are halved
    turn: float = 2  # radians of a free oscillation in a piece, whose phase then errs by 2e-5
    refinements: int = 5  # rounds of that, each of which leaves a thousandth
    fewest_stretches: float = 30  # of errors that are alike, which give their level to about a third
    # Times the lag at which they first cease to be alike, within which they must not be so again ...
    echo_reach: int = 8
    echo: float = 3  # ... by more than so many times the chance square: a pattern that repeats is no noise
    colour_pattern: float = 50  # the χ² that then counts as not noise: it doubles the price of a term
    force_pattern: float = 0.25  # of a force's degrees of freedom, that count as not noise: its model is itself a guard
    constancy_samples: int = 10_000  # that show a change of a quarter of the noise
    longest_series: int = 200_000  # values: of more, the weak form has the first turn, since it bins them
    reweighted: float = 0.15  # the typical change of the samples' weights that calls for another search
    series_effort: float = 0.4  # of a refit for each thousand unknowns, where that of a network is 1

    # Unknown numbers and functions
    changes: float = 3  # by its spread, that a field is taken to make across half its box, for the size of a derivative
    usual_lag: float = 0.3  # of the time for one such change
    usual_power: float = 2  # an exponent's: between mass action and a steep switch
    lag_margin: float = 1.3  # times the lags, for which the equations are not tested at first: room for them to move
    draws: int = 48  # starts for each inner unknown, that are tried on the smoothed samples ...
    most_draws: int = 200  # ... up to so many in all, ...
    followed_draws: int = 6  # ... of which so many are followed to their minima, ...
    rivals_a_side: int = 2  # nearest draws, twice for each unknown, that one must beat to be the floor of a valley
    most_starts: int = 3  # ... and so many of those are fitted in full
    hidden_starts: int = 8  # in a round, all fitted in full, where a hidden field leaves nothing to try them on
    hidden_damping: float = 1  # the χ² of a step by an unknown's own size there: felt only where the data say nothing
    first_cycles: int = 16  # up to which an unknown frequency is scanned; twice as far while no peak stands out ...
    most_cycles: int = 1024  # ... up to this, at a third of a millisecond for each half cycle
    peak: float = 0.3  # the share of the residual's mean square that a frequency must explain to stand out
    draw_decades: float = 1.5  # around the typical size: dimensional analysis is seldom further off
    negative_draws: float = 0.25  # their share: scientists write their unknowns to be positive
    mirror_price: float = 2  # for each negative value or large phase of a start: more than its cost is off by
    rough_cost_scale: float = 300  # the χ² that counts for all of a left side on the smoothed samples
    unknown_steps: int = 20  # of the inner unknowns, at most
    unknown_gain: float = 0.2  # in χ²: a step that promises less is under half a standard error
    first_reach: float = 2  # a step then changes an inner unknown by at most its size, ...
    reach_fall: float = 4  # ... and by so many times less after each that fails
    least_size: float = 0.1  # of its typical one, that counts as its size, so that it can pass through zero
    local_steps: int = 60  # on the coefficients' quadratic, which cost microseconds
    local_gain: float = 1e-3  # in χ²: one of those that promises less is a thirtieth of a standard error
    local_damping: float = 1e-6  # after the first that fails: small, since the valleys of products are narrow
    loose: float = 0.25  # a relative standard error at which an unknown's interval spans a factor of three
    blurred: float = 0.15  # a relative residual by which noise alone parts a derivative from other terms, doubled
    reaches: int = 7  # that are tried for a function's spectrum: each about 1.6 times the last
    amplitudes: int = 50  # the same for its variance: each twice the last
    first_modes: float = 3  # the reach of its first prior
    shaped_patience: float = 3  # times the plain search's: among so many terms, the first few choices often miss
    profile_beam: int = 2  # sets of varying terms of each size that are extended ...
    most_profiles: int = 4  # ... up to this size
    curve_margin: float = 0.25  # of the data's range, by which a function's cosines reach past it on either side
    curve_modes: tuple[int, ...] = (21, 10, 5)  # half waves there, by its number of arguments: under 100 weights
    curve_rolloff: float = 4  # the power by which its spectrum falls: three smooth derivatives, and room for a feature
    curve_points: int = 41  # along each argument, at which it is tabulated: about three to each half wave

    # The search. Distances from the best score are in term prices.
    term_price: float = 1.5  # times the logarithm of the sample count: Schwarz's 1, and more for trying many terms
    systematic_share: float = 0.2  # of the cost that is not noise: a false term can always soak up some of it
    follow: float = 1.5  # within this, a candidate's own proposals are followed
    abandon: float = 2  # beyond this, a refit is given up
    window: float = 3  # within this, a proposal is refitted
    scout: float = 30  # within this, one is refitted if it may be the best of a shorter length
    work: float = 40  # refits of one patch of 500 weights ...
    fewest_refits: int = 10  # ... but at least so many
    scout_work: float = 12  # the same for shorter equations; none if that is less than three
    scouts_a_size: int = 4  # equations of one length, so that the other lengths get their turn
    most_choices: int = 5  # that a user's estimator gets to settle
    first_terms: int = 12  # at most, in an equation's first proposal; later ones can grow past it ...
    growth: int = 3  # ... by so many
    from_each_size: int = 6  # proposals
    lookalike: float = 0.35  # a relative residual within which a surface nearly obeys another equation
    minor: float = 0.05  # the same for terms that it can do without

    # The default library's growth
    many_terms: int = 5  # in an equation, that may imitate one; which a second derivative then fits as well
    lacking_share: float = 0.02  # of a left side, left to a push: less is what the integrals and splines leave
    hopeless: float = 0.7  # the same, beyond which no first-order equation is likely: the terms account for under half
    pattern_left: float = 0.5  # of the polynomials' pattern: a library that leaves more has not found what they lack
    wide_charge: float = (
        4  # for a usual shape, which laws have about a seventh as often as a plain power: twice the log
    )
    widest: int = 450  # of the wider terms and their unknowns in all of an ODE's equations: a search of a few seconds
    few_fields: int = 2  # of an ODE, for which every pair gets its own terms
    # Ranges in radians: over less a sine is straight, and over more, noise
    angles: tuple[float, float] = (0.3, 200)
    undershoot: float = 0.1  # of its largest value, by which noise may take a positive field below zero
    shape_range: float = 1e3  # times its start, by which a shape's constant may move: further off, it is a plain power
    shape_factors: tuple[float, ...] = (1, 0.3, 3, 0.1, 0.03)  # on that start: a tangent reaches about a factor of two
    steepest: float = 30  # exponent of a switch: the samples cannot tell a steeper one from it

    # The plan
    least_bound: float = 5000  # on the work, in steps of one small patch, besides one for each value: half a minute's

    # The verdict
    fewest_spare: int = 3  # samples beyond the unknowns: with fewer, the noise's own estimate means nothing
    most_probes: int = 400  # of the challenge, in all equations: its cost is then about that of two refits
    doubt: float = 0.05  # a chance at which a claim is withheld; at its square, the equation is refuted
    outside_bars: float = 1.5  # times the error bars: those of an experiment are often off by less
    chance: float = 4  # standard deviations, beyond which errors hold a pattern
    visible: float = 3e-3  # a pattern smaller than this is the networks' own
    tie: float = 6  # odds of 20 to 1
    twin: float = 0.03  # a relative residual within which terms are all but proportional
    strain_cap: float = 3  # a rival is forgiven the violation up to so many times the winner's, ...
    strain_floor: float = 20  # ... and this
    strain_noise: float = 1.5  # times the root of those violations: how much they blur a comparison
    pattern_blur: float = 0.1  # the share of a pattern that does the same
    unenforced: float = 0.1  # a relative residual at which the equation was not tested at all
    undefined: float = 0.01  # the share of the domain on which an active term may be undefined
    other_values: float = 25  # five standard deviations: reported values further off do not fit the data


TUNING = Tuning()
