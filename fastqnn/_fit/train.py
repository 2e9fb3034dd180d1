"""Carries out a `Plan`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.samples import Rows

from .._model.network import Network
from .._support.threads import shared_check
from .._support.workers import Check, Workers
from .automatic import fit_automatically, hold_out
from .encoding import choose_features
from .plan import Plan, Trained
from .reporting import Reporter
from .run import EarlyStopping, Outcome, average_histories, chain_histories, drive
from .solvers.base import Start

# For rows too few to hold any out: weights of about 1 in scaled units.
_UNVALIDATED_ALPHA = 0.1


def _run_member(
    plan: Plan,
    rows: tuple[Rows, Rows | None],
    member: tuple[NDArray, np.random.Generator],
    n_threads: int,
    check: Check,
    reporter: Reporter | None = None,
) -> Outcome:
    problem, (training, held_out), (parameters, rng) = plan.problem, rows, member
    max_iter = plan.max_iter or plan.solver._default_max_iter
    start = Start(
        problem, training, parameters, plan.stopping, rng, n_threads,
        is_warm=isinstance(plan.init, Network),
        weight_range=plan.init if isinstance(plan.init, tuple) else None, check=check,
    )  # fmt: skip

    def early_stopping(first: NDArray) -> EarlyStopping | None:
        if held_out is None:
            return None
        meter = problem.loss_meter(held_out, n_threads)
        return EarlyStopping(lambda p: meter.score(p)[0] / meter.total_weight, plan.patience, first)

    if reporter is not None:
        reporter.begin(max_iter)
    run = plan.solver._start(start)
    outcome = drive(run, problem, max_iter, reporter, early_stopping(parameters), check)
    finisher = plan.solver._follow_up()
    if finisher is not None and outcome.stop_reason != "callback":
        # A polish goes on past the target that ended the search.
        stopping = plan.stopping._replace(target_error=-np.inf)
        run = finisher._start(start._replace(parameters=outcome.parameters, stopping=stopping))
        polished = drive(
            run, problem, finisher._default_max_iter, reporter, early_stopping(outcome.parameters),
            check, len(outcome.history["error"]),
        )  # fmt: skip
        outcome = polished._replace(history=chain_histories([outcome.history, polished.history]))
    if outcome.stop_reason == "diverged":
        raise ValueError(
            "Training diverged: the error is not finite, or has grown a millionfold. Lower the "
            "solver's rate, or leave scaling on if the data are very large."
        )
    return outcome


def _at_fixed_penalty(
    plan: Plan, alpha: float, starts: list[NDArray], rng: np.random.Generator, reporter: Reporter
) -> Trained:
    problem = plan.problem
    held_out = None if plan.validation is None else problem.pack(plan.validation)[0]
    task = partial(
        _run_member,
        plan.for_worker(alpha),
        (plan.far_rows or problem.pack(plan.samples)[0], held_out),
    )
    if len(starts) == 1:
        parameters, history, reason = task(
            (starts[0], rng), plan.n_threads, shared_check(), reporter
        )
        return Trained(problem.network_of([parameters]), history, reason, alpha)
    members = [(start, np.random.default_rng(rng.integers(2**63))) for start in starts]
    if reporter.attentive or plan.far_rows:
        # One at a time, so that the callback and the bar follow one member's iterations, and so
        # that each has all the cores for its chunks.
        outcomes = []
        for member in members:
            outcomes.append(task(member, plan.n_threads, None, reporter))
            if outcomes[-1].stop_reason == "callback":
                break
    else:
        with Workers(len(members), plan.n_threads, plan.n_jobs) as workers:
            outcomes = workers.map(task, members)
    trained, histories, reasons = zip(*outcomes, strict=True)
    return Trained(problem.network_of(trained), average_histories(histories), reasons[-1], alpha)


def train(plan: Plan, alpha: float | None, rng: np.random.Generator, reporter: Reporter) -> Trained:
    """Train at `alpha` or, if it is None, at the penalty that does best on held-out rows."""
    if alpha is None:
        if (split := hold_out(plan, rng)) is not None:
            return fit_automatically(*split, rng, reporter)
        alpha = _UNVALIDATED_ALPHA
    if plan.survey is not None:
        parts = rng.integers(8, size=len(plan.samples.X))
        features = choose_features(plan.survey, plan.samples, parts, 0)
        if plan.validation is not None:
            plan = plan._replace(validation=features.extended(plan.validation))
        problem = features.applied(plan.problem, plan.problem.architecture.widths, slice(None))
        plan = plan._replace(problem=problem, samples=features.samples)
    starts = [plan.first_parameters(rng) for _ in range(plan.n_members)]
    return _at_fixed_penalty(plan, alpha, starts, rng, reporter)
