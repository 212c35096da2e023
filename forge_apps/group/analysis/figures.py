"""The figures about one model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forge.analysis.associator import Growth
from forge.analysis.components import ComponentMasses
from forge.analysis.spectrum import dimension_shares
from forge.groups.isotypic import Blocks
from forge.runs.figures import Figure, log_scale
from forge_apps.group.analysis.study import Study

MOST_NAMED = 24
ROWS = 400


def name_blocks(axis: Any, blocks: Blocks, first: int = 0) -> None:
    cyclic = blocks.characters.generator is not None
    axis.set_label_text("frequency" if cyclic else "irrep")
    if len(blocks) <= MOST_NAMED or not cyclic:
        places = range(first, len(blocks), 1 if len(blocks) <= MOST_NAMED else len(blocks) // 8)
        axis.set_ticks(places, [blocks.names[place] for place in places])


def mark_step(axes: Any, step: float | None, label: str, style: str = "--") -> None:
    if step is not None:
        axes.axvline(step, color="black", linestyle=style, linewidth=1, label=label)


def broken_curve(study: Study, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A curve with a gap where a new fit starts, which is at the step where the last one ended."""
    steps, values = study.curve(name)
    starts = np.flatnonzero(np.diff(steps) == 0) + 1
    return np.insert(steps, starts, np.nan), np.insert(values, starts, np.nan)


def _bars(axes: Any, first: int, heights: np.ndarray, **style: Any) -> None:
    places = first + np.arange(len(heights))
    # Thousands of bars would take seconds to draw, and most would be thinner than a pixel.
    if len(heights) > 100:
        axes.vlines(places, 0, heights, linewidth=1, **style)
    else:
        axes.bar(places, heights, **style)


def accuracy(study: Study) -> Figure:
    def draw(axes: Any) -> None:
        for name, label in (("train_accuracy", "training"), ("held_out_accuracy", "held out")):
            if name in study.model.curves:
                axes.plot(*broken_curve(study, name), label=label, marker="." if len(study.curve(name)[0]) < 40 else "")
        axes.axhline(1 / study.model.order, color="gray", linestyle=":", label="guessing")
        axes.set(xlabel="step", ylabel="accuracy", ylim=(-0.02, 1.02))
        axes.legend()

    return Figure("accuracy", "A gap between the two curves is memorising, and its closing is grokking.", draw)


def spectrum(found: Mapping[str, Any], blocks: Blocks) -> Figure:
    def draw(axes: Any) -> None:
        key = np.isin(found["blocks"], found["key_blocks"])
        _bars(axes, 1, found["shares"] * key, color="C0", label="key")
        _bars(axes, 1, found["shares"] * ~key, color="C5", label="others")
        axes.stairs(dimension_shares(blocks), np.arange(len(blocks)) + 0.5, baseline=None, color="C1", label="shuffled")
        name_blocks(axes.xaxis, blocks, first=1)
        axes.set(ylabel="share of the energy", ylim=(0, None))
        axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))

    caption = (
        "The embedding's energy in each block. The line is what shuffled elements give on average. A few tall bars "
        "are the sparse Fourier solution of Nanda et al.; many low ones are a diffuse one."
    )
    return Figure("spectrum", caption, draw)


def components(masses: ComponentMasses, found: Mapping[str, Any], blocks: Blocks) -> Figure:
    def draw(each: Any, total: Any) -> None:
        order = np.lexsort([-masses.by_block.max(1), masses.by_block.argmax(1)])
        rows = order[np.searchsorted(np.cumsum(masses.masses[order]), (np.arange(ROWS) + 0.5) / ROWS)]
        style = {"cmap": "Blues", "vmin": 0, "vmax": 1, "extent": (-0.5, len(blocks) - 0.5, 1, 0)}
        # Sharp edges, unless there are more blocks than pixels and some would be skipped.
        resampling = "nearest" if len(blocks) <= ROWS else "hanning"
        each.figure.colorbar(each.imshow(masses.by_block[rows], aspect="auto", interpolation=resampling, **style))
        each.set_ylabel("components, by share of the mass")
        _bars(total, 0, found["shares"], color="C0", label="measured")
        edges = np.arange(len(blocks) + 1) - 0.5
        total.stairs(found["predicted_by_cubes"], edges, baseline=None, color="C1", linewidth=2, label="dim³")
        total.stairs(found["predicted_by_squares"], edges, baseline=None, color="C2", linestyle="--", label="dim²")
        size = 5 if len(blocks) <= MOST_NAMED else 1.5
        total.plot(found["random_shares"], "ko", markersize=size, label="random weights")
        total.set(ylabel="share of the mass", ylim=(0, None))
        total.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1.2)
        for axes in (each, total):
            name_blocks(axes.xaxis, blocks)

    caption = (
        "Left: a row for each component, as tall as its mass, with its share in each block; if each lay in one block, "
        "there would be one dark staircase. Right: all the mass by block, beside both predictions and the control."
    )
    return Figure("components", caption, draw, panels=2)


def axioms(study: Study, found: Mapping[str, Any]) -> Figure:
    def draw(axes: Any) -> None:
        for axiom in found["axioms"]:
            axes.plot(*study.curve(f"{axiom}_loss", own_fit=True), label=axiom)
        log_scale(axes)
        axes.axhline(study.settings.axiom_threshold, color="gray", linewidth=1, label="threshold")
        mark_step(axes, found["memorised"], "99% of training cells", ":")
        mark_step(axes, found["generalised"], "99% held out")
        axes.set(xlabel="step", ylabel="loss, before weighting")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))

    caption = "An axiom came first if its loss crosses the grey line to the left of the dashed one."
    return Figure("axioms", caption, draw)


def associativity(near: Growth, control: Growth) -> Figure:
    def draw(axes: Any) -> None:
        axes.loglog(near.distances, near.losses, "o", label="around the group's product")
        axes.loglog(control.distances, control.losses, "s-", label="around a shuffled table")
        axes.loglog(near.distances, near.losses[0] * (near.distances / near.distances[0]) ** 2, "k:", label="ε²")
        axes.set(xlabel="distance ε, as a share of the tensor's norm", ylabel="associativity loss")
        axes.legend()

    caption = (
        "Points on the dotted line mean a quadratic bowl around the group. A table that is not associative has none."
    )
    return Figure("associativity", caption, draw)
