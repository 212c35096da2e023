"""Scoring a molecular run on its held-out molecules, and saying how it went."""

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import ReportTable, loss_figure
from forge.runs.session import Session
from forge.words import first_few
from forge_apps.molecules.dataset import Dataset
from forge_apps.molecules.exports import write_predictions, write_split
from forge_apps.molecules.figures import learning_figure
from forge_apps.molecules.study import Study
from forge_apps.molecules.task import ensemble_members
from forge_apps.molecules.verdict import ROWS_SHOWN, Verdict

TARGETS_DRAWN = 12


def _unlike_training(study: Study) -> np.ndarray:
    """For each test row, whether its own split's model would flag it."""
    data, flagged = study.task.dataset, []
    for trial in study.trials:
        cautions = trial.task.domain.cautions(data.graphs.subset(trial.task.split.test), data.conditions)
        flagged.append(np.any([applies for _, applies in cautions], axis=0))
    return np.concatenate(flagged)


def _problems(session: Session, data: Dataset) -> tuple[list[str], list[ReportTable]]:
    if not data.problems:
        return [], []
    header = ["line", "smiles", "problem", "row"]
    rows = [(*problem[:3], "left out" if problem.left_out else "used") for problem in data.problems]
    session.write_table("problems.csv", header, rows)
    lines = []
    for left_out, fate in ((True, "left out"), (False, "used, with a doubt")):
        if found := [problem for problem in data.problems if problem.left_out == left_out]:
            places = list(dict.fromkeys(problem.line for problem in found))
            shown = first_few(places, ROWS_SHOWN)
            lines.append(
                f"Rows {fate}: {len(places):,} (line {shown}). The first: {found[0].message}. See problems.csv."
            )
    shown_rows = [[line, smiles[:100], *rest] for line, smiles, *rest in rows[: 3 * ROWS_SHOWN]]
    return lines, [ReportTable("Rows with a problem", "problems.csv lists them all.", header, shown_rows)]


def _choices(session: Session, study: Study, verdicts: list[Verdict]) -> list[ReportTable]:
    if len(study.weights) == 1:
        return []
    members = ensemble_members(session.settings, session.settings.ensemble)
    names = [*(f"Network, decay {member.weight_decay:.2g}" for member in members), "Kernel model"]
    rows = [[one.target.name, one.pooling, *study.weights[:, one.index].round(2).tolist()] for one in verdicts]
    caption = "The pooling, and the weight of each member of the ensemble."
    return [
        ReportTable("Chosen on validation data", caption, ["Target", "Pooling", *names[: len(study.weights)]], rows)
    ]


def conclude(session: Session, study: Study, main: str) -> Outcome:
    """With several targets, each metric's name starts with its target's."""
    data, flagged = study.task.dataset, _unlike_training(study)
    verdicts = [Verdict(study, index, flagged) for index in range(len(data.targets))]
    write_predictions(session, study)
    if data.lines is not None:
        write_split(session, data, data.lines)
    several, trained = len(verdicts) > 1, len(study.task.split.train)
    metrics = {
        f"{verdict.target.name}_{name}" if several else name: value
        for verdict in verdicts
        for name, value in verdict.metrics().items()
    }
    metrics |= {"train_molecules": trained, "rows_left_out": sum(problem.left_out for problem in data.problems)}
    problem_lines, problem_tables = _problems(session, data)
    summary = [fit.message for fit in session.fits if fit.message and fit is not study.fits[0]]
    summary += [line for verdict in verdicts for line in verdict.summary(main)] + problem_lines
    if data.cross_validated:
        summary.append(f"The model that is kept was then refitted on all {trained:,} rows.")
    else:
        summary.append(f"Trained on {trained:,} molecules for {session.steps:,} steps in {session.seconds:.0f} s.")
    drawn = [verdict for verdict in verdicts if len(verdict.rows)][:TARGETS_DRAWN]
    figures = [verdict.figure(f"parity-{verdict.index + 1}" if several else "parity") for verdict in drawn]
    tables = [verdict.comparison() for verdict in drawn] + _choices(session, study, verdicts) + problem_tables
    for table, molecules in (verdict.worst() for verdict in drawn[:1]):
        tables.append(table)
        figures += molecules
    figures.append(learning_figure(study))
    if session.settings.axiom_weights() or session.settings.losses:
        figures.append(loss_figure([row for row in session.history() if not row.get("member")]))
    return Outcome(study.fits[0], metrics, summary, figures, tables)
