"""The challenge to a stated problem: score tests of the terms that it may lack, or that its chosen ones imitate."""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from pdejet.backends.shooting.solution import BestFit
from pdejet.backends.shooting.terms import Terms, fitted_columns, free_names, open_jets
from pdejet.data.samples import Statistics
from pdejet.expressions.tree import ONE, Coordinate, Derivative, Factor, Term, alone, product
from pdejet.inference.challenge import Addition, Replacement, Swaps, droppable, largest_gain_chance
from pdejet.inference.evidence import Outcome
from pdejet.problem.families import Families
from pdejet.problem.formulation import jets_in
from pdejet.problem.posed import Posed
from pdejet.problem.problem import complexity
from pdejet.tuning import TUNING

Shapes = dict[tuple[int, Term], tuple[int, float]]  # by equation and term: how many constants it has, and its charge


def probes(problem: Posed, wide: Shapes) -> Terms:
    """For each equation: the jets, the coordinates, and products of those, with its own field's first. Then come the
    `wide` shapes that are usual or have no constant to fit."""
    formulation, found = problem.formulation, []
    factors: list[Factor] = [*open_jets(formulation), *map(Coordinate, problem.names.axes)]
    for e, top in enumerate(formulation.tops):
        field = Derivative(top.field)
        terms = [
            ONE,
            alone(field),
            alone(field, 2),
            *map(alone, factors),
            *(product([(field, 1), (f, 1)]) for f in factors),
        ]
        terms += [
            alone(field, 3),
            *(product((f, 1) for f in pair) for pair in combinations_with_replacement(factors, 2)),
        ]
        terms += [
            term
            for (equation, term), (unknowns, charge) in wide.items()
            if equation == e and (charge == TUNING.wide_charge or not unknowns)
        ]
        room = max(TUNING.most_parts // len(formulation.tops), TUNING.growth)
        fitted = fitted_columns(problem, e)
        found += [(e, term) for term in dict.fromkeys(terms) if term not in fitted][:room]
    return dict(zip(free_names(problem.names, formulation), found, strict=False))


def addition(fit: BestFit, problem: Posed, terms: Terms) -> Addition | None:
    """The score test of the terms, whose coefficients are the fit's last unknowns. Its shifts are of the positions."""
    columns = np.arange(len(fit.position) - len(terms), len(fit.position))
    hessian, descent = fit.profiled(columns)
    tested = np.flatnonzero(hessian.diagonal() > TUNING.visible**2 * np.square(fit.slopes[columns]).sum(1) + 1e-200)
    if not len(tested):
        return None
    sizes = np.sqrt(hessian.diagonal()[tested])
    gains, listed = (descent[tested] / sizes) ** 2, list(terms.values())
    best = tested[np.argmax(gains - [complexity(listed[k][1]) for k in tested])]
    value, gain = descent[best] / hessian[best, best], float(gains.max())
    shifts = -value * fit.covariance @ (fit.slopes[fit.moving] @ fit.slopes[columns[best]])
    chance = largest_gain_chance(
        gain / fit.dependence, hessian[np.ix_(tested, tested)] / sizes / sizes[:, None], fit.spare
    )
    side, term = _side(problem, listed[best][0]), problem.formulation.names.spell(listed[best][1])
    return Addition(side, term, gain / fit.dependence, chance, abs(value), shifts, gain)


def shapes(problem: Posed, fit: BestFit) -> Shapes:
    """For each equation, the wider library's shapes of its fields, as `Families.fixed`."""
    formulation, values = problem.formulation, fit.objective.scaling.values(fit.position)
    states = np.vstack([experiment.states(values) for experiment in fit.objective.experiments])
    statistics = {
        state.field: Statistics.of(column)
        for state, column in zip(formulation.states, states.T, strict=True)
        if not state.axes and np.ptp(column) > TUNING.negligible * np.abs(column).max()
    }
    rates, jets = [state for state in formulation.states if state.axes], set(open_jets(formulation))
    found: Shapes = {}
    wide = Families(formulation.names.bare(), statistics, rates).fixed(())
    for e in range(len(formulation.tops)):
        held = {jet.field for jet in jets_in(formulation.equations[e].residual)}
        within = [t for t in wide if all(jet in jets and jet.field in held for jet in jets_in(((t, 1),)))]
        room = (TUNING.most_parts if formulation.space else TUNING.most_probes) // len(formulation.tops)
        found |= {(e, term): wide[term] for term in within[:room]}
    return found


def replacement(fit: BestFit, problem: Posed, chosen: Terms, wide: Shapes, outcome: Outcome) -> Replacement | None:
    """The best of the `wide` shapes in place of some chosen terms. Their coefficients are the fit's last unknowns."""
    terms, names, price = [*chosen.values(), *wide], problem.formulation.names, outcome.prices.term
    columns, equations = np.arange(len(fit.position) - len(terms), len(fit.position)), np.array([e for e, _ in terms])
    active, kept = np.arange(len(chosen)), {names.parse(text) for text in problem.offered.keep}
    swaps, found = Swaps(*fit.profiled(columns), active, fit.position[columns[active]], fit.spare), []
    charges = np.array(
        [*(price + complexity(t) for _, t in chosen.values()), *(price * (1 + n) + c for n, c in wide.values())]
    )
    for e in dict.fromkeys(e for e, _ in wide):
        outside = len(chosen) + np.flatnonzero(equations[len(chosen) :] == e)
        for dropped in map(
            np.array, droppable([k for k in range(len(chosen)) if equations[k] == e and terms[k][1] not in kept])
        ):
            gaps = swaps.losses(dropped, outside) / fit.dependence + charges[outside] - charges[dropped].sum()
            spelled = [names.spell(terms[k][1]) for k in (outside[gaps.argmin()], *dropped)]
            found.append(Replacement(_side(problem, e), spelled[0], spelled[1:], float(gaps.min())))
    return min(found, key=lambda rival: rival.gap, default=None)


def _side(problem: Posed, equation: int) -> str:
    top = problem.formulation.tops[equation]
    return problem.formulation.names.spell_factor(top) if top.axes else f"the equation of {top.field}"
