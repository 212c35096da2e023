"""The law in words, metrics and tables: what was kept, its numbers, and what the data conserves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.inertia import MassMatrix
from forge.runs.figures import ReportTable
from forge.words import first_few
from forge_apps.hamiltonian.fitting.candidates import describe
from forge_apps.hamiltonian.fitting.search import Search
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.reporting.conservation import Balance
from forge_apps.hamiltonian.reporting.formula import formulas
from forge_apps.hamiltonian.reporting.physics import Measured, Physics

MOST_ROWS, MOST_IN_A_LINE = 60, 6


@dataclass
class Findings:
    metrics: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)


def with_doubt(value: float, doubt: float) -> str:
    """The value to the digits that its uncertainty supports, but no more than eight."""
    if not (math.isfinite(doubt) and math.isfinite(value)) or doubt <= 1e-13 * abs(value):
        return f"{value:.8g}"
    digits = np.clip(math.floor(math.log10(abs(value) + 1e-300)) - math.floor(math.log10(doubt)) + 2, 1, 8)
    return f"{value:.{digits}g} ± {doubt:.2g}"


def _listed(numbers: Measured, factor: float = 1.0, most: int = MOST_ROWS) -> str:
    return first_few(map(with_doubt, numbers.value * factor, numbers.doubt * factor), most)


def add_law(found: Findings, model: Dynamics, physics: Physics, masses_absolute: bool) -> None:
    structure, parts = model.structured.structure, dict[str, list[tuple[str, float, float]]]()
    for (part, name, value), doubt in zip(physics.readings, physics.doubts, strict=True):
        parts.setdefault(part, []).append((name, value, doubt))

    def words(part: str) -> str:
        entries = [with_doubt(*numbers) + f" for {name}" * (len(parts[part]) > 1) for name, *numbers in parts[part]]
        return first_few(entries, MOST_IN_A_LINE)

    found.metrics |= {"structure": describe(structure, model.coordinates), "friction": list(structure.friction)}
    found.lines.append(f"The law: {found.metrics['structure']}.")
    if written := formulas(physics.readings):
        beside = " (beside the radial potential)" * bool(structure.radial)
        found.lines.append("; ".join(f"{name} = {text}" for name, text in written.items()) + f"{beside}.")
    inertia = model.structured.inertia
    couples = isinstance(inertia, MassMatrix) and any(row != column for row, column, _ in inertia.entries)
    if couples and not structure.inertia_degree and model.layout.rates != "momenta":
        found.lines.append("Small swings cannot tell this coupling through M from one through V, such as a spring's.")
    if "force exponent" in parts:
        found.lines.append(
            f"The attraction is k·r^n, with n = {words('force exponent')} and k = {words('force strength')}."
        )
    if "centre" in parts:
        found.lines.append(f"The centre is at {words('centre')}.")
    if "mass" in parts and (structure.inertia != "fixed" or model.layout.rates == "momenta"):
        found.lines.append(f"Masses: {words('mass')}.")
    frictions = [f"{kind} {words(f'{kind} friction')}" for kind in structure.friction]
    found.lines += [f"Friction: {'; '.join(frictions)}."] * bool(frictions)
    keys = {
        "force exponent": "force_exponent",
        "force strength": "force_strength",
        "centre": "centre",
        "mass": "masses",
    }
    for part, key in (keys | {f"{kind} friction": f"{kind}_friction" for kind in structure.friction}).items():
        if part in parts:
            _, *columns = map(list, zip(*parts[part], strict=True))
            single = len(columns[0]) == 1 and key not in ("masses", "centre")
            found.metrics[key], found.metrics[f"{key}_uncertainty"] = (one[0] if single else one for one in columns)
    units = "Å, fs and u" if model.layout.symbols else "the data's units, with angles in radians"
    caption = (
        f"In {units}, with standard uncertainties, which take the law's form as given. Friction is a force of the "
        "value times 1 (dry), the speed (viscous) or its square (quadratic)."
    )
    if not masses_absolute:
        caption += " Motion alone fixes no unit of mass, so energies and forces are for a first body of mass 1."
    rows = [(part, name or "1", with_doubt(*numbers)) for part, entries in parts.items() for name, *numbers in entries]
    caption += f" These are the first {MOST_ROWS} of {len(rows)}." * (len(rows) > MOST_ROWS)
    found.tables.append(ReportTable("The law", caption, ("Part", "Term", "Value"), rows[:MOST_ROWS]))


def add_equilibria(found: Findings, model: Dynamics, physics: Physics) -> None:
    if not physics.rests:
        return
    rows = [
        (_listed(one.place), one.stable, _listed(one.stiffness), _listed(one.frequencies) if one.frequencies else None)
        for one in physics.rests
    ]
    header = (", ".join(model.coordinates), "Stable", "Stiffness ω²", "Frequencies")
    caption = "Frequencies are in cycles per unit of time, without friction. Modes of a symmetry are left out."
    found.tables.append(ReportTable("Equilibria and normal modes", caption, header, rows))
    if (lowest := physics.rests[0]).frequencies is None:
        return
    for key, numbers in {
        "equilibrium": lowest.place,
        "stiffness": lowest.stiffness,
        "frequencies": lowest.frequencies,
    }.items():
        found.metrics |= {key: numbers.value, f"{key}_uncertainty": numbers.doubt}
    line = f"{_listed(lowest.frequencies, most=MOST_IN_A_LINE)} cycles per unit of time"
    if model.layout.symbols:
        from forge_apps.hamiltonian.reading.atoms import WAVENUMBERS

        found.metrics["wavenumbers"] = lowest.frequencies.value * WAVENUMBERS
        line = f"{_listed(lowest.frequencies, WAVENUMBERS, MOST_IN_A_LINE)} cm⁻¹"
    else:
        line += f" (stiffness ω² = {_listed(lowest.stiffness, most=MOST_IN_A_LINE)})"
    found.lines.append(f"Small oscillations about the equilibrium: {line}.")


def add_balances(found: Findings, balances: Sequence[Balance]) -> None:
    found.metrics["conserved"] = kept = [one.name for one in balances if one.conserved]
    lost = [one.name for one in balances if not one.conserved]
    found.lines.append(
        f"Conserved in the data: {', '.join(kept) or 'nothing'}." + f" Not conserved: {', '.join(lost)}." * bool(lost)
    )
    caption = (
        "The root-mean-square change along the training trajectories, as a share of the kinetic energy or of the "
        "bodies' own momenta, beside what noise alone would give. The states are the data's, and not a rollout's."
    )
    rows = [(one.name, one.conserved, f"{one.variation:.2g}", f"{one.noise:.2g}") for one in balances]
    found.tables.append(ReportTable("Conservation", caption, ("Quantity", "Conserved", "Variation", "Noise"), rows))


def add_search(found: Findings, search: Search) -> None:
    names = search.motion.layout.chart.names

    def row(structure: Structure, *rest: Any) -> tuple[Any, ...]:
        return describe(structure, names) + ", less some terms" * bool(structure.dropped), *rest

    rows = [
        row(one.structure, one.model.structured.size, one.task.windows.longest, one.score.error, verdict)
        for one in search.trials
        for verdict in ["kept" if one.kept else "rejected"]
    ]
    for dismissed in reversed(search.trials.dismissed):
        rows.insert(dismissed.after, row(dismissed.structure, dismissed.size, dismissed.rows, None, "nothing to gain"))
    caption = (
        "In the order tried. The error is that of rollouts on training data set aside, as a share of the motion's "
        "size, and includes the noise. Compare rows of one length. The last that was kept is the law. One with "
        "nothing to gain was not fitted, as its first rollout showed that it could remove only noise."
    )
    header = ("Structure", "Weights", "Rows in a rollout", "Error", "Verdict")
    found.tables.append(ReportTable("What was kept and rejected", caption, header, rows, appendix=True))
    tried = {trial.structure for trial in search.trials}
    screened = (one for ladder in search.screened for one in ladder)
    bests = sorted(screened, key=lambda one: (one.structure not in tried, one.misfit))
    kinds: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for one in bests:
        kind = one.structure.radial, bool(one.structure.periodic), one.structure.inertia
        misfit = one.misfit if math.isfinite(one.misfit) else "negative mass"
        kinds.setdefault(
            kind, (describe(one.structure, names), one.size, misfit, "tried" if one.structure in tried else "rejected")
        )
    caption = (
        "The one tried, or else the best, of each kind in a closed-form fit, by the relative error of its "
        "accelerations on the same data."
    )
    columns = ("Structure", "Weights", "Error", "Verdict")
    found.tables.append(ReportTable("Screened before the rollouts", caption, columns, [*kinds.values()], appendix=True))
