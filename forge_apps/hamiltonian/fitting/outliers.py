"""Judging rows by a fitted model, which sees what their neighbours alone cannot."""

import numpy as np

from forge_apps.hamiltonian.fitting.shooting import Shot, shoot
from forge_apps.hamiltonian.fitting.windows import Windows
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.cleaning import OUTLIER_SIGMAS, SMALLEST_OUTLIER
from forge_apps.hamiltonian.preparing.motion import HELD, Motion
from forge_apps.hamiltonian.preparing.smoothing import NORMAL_MEDIAN
from forge_apps.hamiltonian.recording import edges_of, evenly

SMALLEST_STRAY = 1e-3
REACH, MOST_RETRIED = 5, 2000


def strays(motion: Motion, shot: Shot) -> np.ndarray:
    """Training rows far from a rollout that fits the rest of their window."""
    found, sizes = np.zeros(len(motion.wrong), dtype=bool), np.abs(shot.residuals) / motion.weights
    if np.isnan(sizes).all():
        return found
    usual, edges = np.nanmedian(sizes, axis=0) / NORMAL_MEDIAN, edges_of(shot.window)
    wrong = (sizes > OUTLIER_SIGMAS * usual + SMALLEST_STRAY).any(1)
    for window in np.unique(edges.searchsorted(np.flatnonzero(wrong), "right") - 1):
        own = slice(edges[window], edges[window + 1])
        limit = OUTLIER_SIGMAS * np.maximum(np.median(sizes[own], axis=0) / NORMAL_MEDIAN, usual)
        # An outlier pulls the rollout away from its neighbours, which must not be blamed.
        wrong[own] &= (sizes[own] > np.maximum(limit, sizes[own].max(0) / 3)).any(1)
        # A model's own error is smooth, and spoils a stretch of rows.
        wrong[own] &= wrong[own].sum() <= max(3, len(sizes[own]) // 10) and _abrupt(sizes[own])
    found[np.flatnonzero(~motion.wrong & (motion.role != HELD))[shot.rows[wrong]]] = True
    return found


def _abrupt(sizes: np.ndarray) -> bool:
    return bool((np.abs(np.diff(sizes, axis=0)).max(0, initial=0) > sizes.max(0) / 2)[sizes.max(0).argmax()])


def acquitted(model: Dynamics, motion: Motion) -> np.ndarray:
    """Outliers that the model runs through after all, such as the rows of a fast passage."""
    found, rows = np.zeros(len(motion.wrong), dtype=bool), motion.everything
    suspects = evenly(np.flatnonzero(motion.wrong), MOST_RETRIED)
    held, piece = motion.role == HELD, rows.piece[suspects]
    first = np.maximum(suspects - REACH, rows.edges[piece])
    stop = np.minimum(suspects + REACH + 1, rows.edges[piece + 1])
    usable = (held[first] == held[stop - 1]) & (stop - first > REACH)
    suspects, first, stop = suspects[usable], first[usable], stop[usable]
    if len(suspects):
        shot = shoot(model, motion, Windows(rows, first, stop - first, 1, motion.states(rows, first)[0]))
        own, limit = shot.rows == suspects[shot.window], 3 * motion.noise + SMALLEST_OUTLIER / 10
        found[shot.rows[own]] = (np.abs(shot.residuals[own]) / motion.weights <= limit).all(1)
    return found
