"""The default enrolment: a network that knows each voice through many made-up channels.

Every speaker passes through the same channels, so none of them tells speakers apart. One more class
holds the enrolled voices stretched to another size, and stands for everybody else.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.losses import CLASS_LOSSES
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.model.architecture import Architecture, Member
from fastqnn_kernels.settings import Goal
from fastqnn_kernels.signals.channels import Channels, upper_edge

from .._model.model import pool
from .._model.network import Network
from .._model.voiceprints import Voiceprints, hidden_layer, whitener_of
from .._support.workers import Check, Workers
from ..audio._features import EMPHASIS, FEATURE_SETS, WHOLE_BAND, robust_cepstra
from ..audio._reading import RATE
from .problem import Problem
from .reporting import Reporter

N_MEMBERS, N_HIDDEN = 2, 192
PENALTY = 2e-4
START_JUMPS = np.repeat([[0.5], [-0.5], [0]], N_HIDDEN, axis=1)
ROUND_ROWS, _BATCH_ROWS, _PASSES, _RATE = 76_800, 256, 2, 0.3
_OTHERS_SHARE = 0.25
# As logarithms: how much a voice varies in size, and how far others' are from it.
_OWN_SIZES, _OTHER_SIZES = 0.015, (0.08, 0.35)
_STRETCH_FRAMES, _ROWS_AT_ONCE = 32, 256
_TELEPHONE_BAND = (300.0, 3400.0)


def common_band(powers: list[NDArray]) -> tuple[float, float]:
    """What every speaker's recordings hold. A band that one lacks would mark that one out."""
    edges = [upper_edge(own, RATE) for own in powers]
    if min(edges) < 4000 < max(edges):
        return _TELEPHONE_BAND
    return WHOLE_BAND if min(edges) == RATE / 2 else (0.0, min(edges) + 200)


class Copies:
    """Degraded copies of the enrolled frames."""

    def __init__(self, powers: list[NDArray], heard: tuple, rng: np.random.Generator) -> None:
        self.kernels, self.heard = kernels_for(np.float32), heard
        self.counts, self.powers = np.array([*map(len, powers)]), np.concatenate(powers)
        self.firsts, self.echoes = (
            self.counts.cumsum() - self.counts,
            self.kernels.echoes_of(self.powers, 0.7),
        )
        self.channels = Channels.draw(FEATURE_SETS["robust"].window, RATE, EMPHASIS, rng)

    def features(
        self, speakers: NDArray, sizes: NDArray, rng: np.random.Generator, run: int = 1
    ) -> NDArray:
        """For each speaker and size: `run` frames of one stretch, through one channel."""
        counts, n_rows = self.counts[speakers, None], len(speakers) * run
        places = (rng.integers(counts) + np.arange(run) * (_STRETCH_FRAMES // run)) % counts
        picks = np.column_stack([
            (self.firsts[speakers, None] + places).ravel(),
            rng.integers(len(self.powers), size=n_rows),
            rng.integers(len(self.channels.gains), size=len(speakers)).repeat(run),
            rng.integers(len(self.channels.draws), size=n_rows),
        ])  # fmt: skip
        factors = np.exp(sizes).astype(np.float32).repeat(run)
        parts = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, n_rows, _ROWS_AT_ONCE))
        spectra = (
            self.kernels.degrade(self.powers, self.echoes, picks[p], factors[p], self.channels)
            for p in parts
        )
        return np.concatenate([robust_cepstra(some, self.heard) for some in spectra])

    def samples(self, n_rows: int, rng: np.random.Generator) -> Samples:
        """Speakers are equally many: one with more audio is no likelier to be speaking."""
        speakers, is_other = (
            rng.integers(len(self.counts), size=n_rows),
            rng.random(n_rows) < _OTHERS_SHARE,
        )
        other_sizes = rng.uniform(*_OTHER_SIZES, n_rows) * rng.choice([-1, 1], n_rows)
        X = self.features(
            speakers, np.where(is_other, other_sizes, rng.normal(0, _OWN_SIZES, n_rows)), rng
        )
        return Samples(X, np.where(is_other, len(self.counts), speakers), np.ones(n_rows))


def _problem(copies: Copies, rng: np.random.Generator) -> Problem:
    X, _, weights = copies.samples(8192, rng)
    shape = Architecture(X.shape[1], (N_HIDDEN,), 3, len(copies.counts) + 1, 1.0, "tanh")
    outputs = Scaling.identity(shape.n_outputs)
    loss = CLASS_LOSSES["log"](outputs)
    goal = Goal(loss.trained(outputs), 0.0, START_JUMPS, outputs.scale, "sum", 0)
    return Problem(
        shape, loss, goal, Scaling.measure(X, weights, "standard"), outputs, np.dtype(np.float32)
    )


def _round(problem: Problem, copies: Copies, member: tuple, _: int, check: Check) -> tuple:
    """Steps on new copies. A member is its parameters, its generator and its error."""
    parameters, rng, _ = member
    samples = copies.samples(ROUND_ROWS, rng)
    rows = problem.pack(samples, [samples.counted_rows()], _BATCH_ROWS)[0]
    evaluator = problem.evaluator(rows, 1, check, cached=False)
    order = np.concatenate([rng.permutation(evaluator.n_tiles) for _ in range(_PASSES)])
    steps = problem.kernels.BatchSteps(
        evaluator, PENALTY * len(samples.X), np.ones(samples.X.shape[1]), _RATE, 0.9
    )
    parameters = steps.run(parameters, order, len(order) // 2)
    meter = problem.evaluator(rows.about(4096), 1, cached=False)
    return parameters, rng, meter.score(parameters)[0] / meter.total_weight


def _against_others(member: Member) -> Member:
    """Without the last class: each output becomes the log-odds of a speaker against it."""
    shape = member.architecture
    output = shape.weights(member.parameters)[-1]
    parameters = np.r_[(output[:-1] - output[-1]).ravel(), member.parameters[output.size :]]
    return Member(shape._replace(n_outputs=shape.n_outputs - 1), parameters)


def _voiceprints(
    network: Network, copies: Copies, rng: np.random.Generator, workers: Workers
) -> Voiceprints:
    n_speakers, layer = len(copies.counts), hidden_layer(network)

    def means(job: tuple, *_: Any) -> NDArray:
        speakers, sizes, run, own_rng = job
        X = copies.features(speakers, sizes, own_rng, run)
        return pool(layer(X, n_jobs=1), np.arange(len(X)) // run)

    def of_stretches(speakers: NDArray, sizes: NDArray, run: int) -> NDArray:
        parts = np.array_split(np.arange(len(speakers)), 2 + len(speakers) * run // 8192)
        jobs = [
            (speakers[p], sizes[p], run, one)
            for p, one in zip(parts, rng.spawn(len(parts)), strict=True)
        ]
        return np.concatenate(workers.map(means, jobs))

    speakers = np.arange(max(3000, 100 * n_speakers)) % n_speakers
    stretches = of_stretches(speakers, np.zeros(len(speakers)), 16)
    centres, kinds = pool(stretches, speakers), np.arange(4 * n_speakers).repeat(100)
    others = pool(
        of_stretches(kinds // 4, np.array([-0.25, -0.12, 0.12, 0.25])[kinds % 4], 2), kinds
    )
    whitener = whitener_of(stretches - centres[speakers])
    return Voiceprints(centres @ whitener, whitener, others @ whitener)


def enrol(
    powers: list[NDArray],
    heard: tuple,
    rng: np.random.Generator,
    workers: Workers,
    reporter: Reporter,
) -> tuple[Network, Voiceprints, NDArray]:
    """From each speaker's spectra. Also gives the log loss after each round."""
    copies, errors = Copies(powers, heard, rng), []
    problem = _problem(copies, rng)
    members = [(2 * problem.draw_parameters(None, one), one, 0) for one in rng.spawn(N_MEMBERS)]
    n = len(powers)
    for _ in reporter.counted(range(round(max(2, min(n / 4, 1.3 * n**0.5), n / 14)))):
        members = workers.map(partial(_round, problem, copies), members)
        errors.append(np.mean([error for *_, error in members]))
    trained = [_against_others(problem.member(parameters)) for parameters, *_ in members]
    shape = trained[0].architecture
    network = problem._replace(
        architecture=shape, outputs=Scaling.identity(shape.n_outputs)
    ).network_with(trained, None)
    return network, _voiceprints(network, copies, rng, workers), np.array(errors)
