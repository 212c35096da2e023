"""Balance a chemical equation, or a file of them, exactly."""

from __future__ import annotations

import json
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from forge.apps import Command
from forge.errors import InputError
from forge.runs.settings import PredictSettings
from forge_apps.stoichiometry.balancing import Balanced, balance
from forge_apps.stoichiometry.settings import TIME_LIMIT, BalanceSettings

if TYPE_CHECKING:
    from forge_apps.stoichiometry.formulas import Amount

_COLUMNS = ("balanced", "coefficients", "unique", "note", "error")


class BalanceCommand(Command):
    settings_class = BalanceSettings

    def execute(self, settings: BalanceSettings) -> Sequence[str]:
        if settings.input and settings.output:
            answers = balance_file(settings.input, settings.output, settings.per, settings.time_limit)
            good = [answer for answer in answers if isinstance(answer, Balanced)]
            lines = [f"Balanced {len(good):,} of {len(answers):,} equations, and wrote {settings.output}."]
            if several := sum(not answer.unique for answer in good):
                lines.append(f"Not unique: {several:,}. Their independent reactions are in the note column.")
            if len(good) < len(answers):
                lines.append(f"Not balanced: {len(answers) - len(good):,}. The error column says why.")
            return lines
        answer = balance(settings.equation or "", settings.per, settings.time_limit)
        if settings.json:
            fields: dict[str, Any] = {"coefficients": _numbers(answer.coefficients), "unique": answer.unique}
            rest = {"independent": answer.independent, "notes": answer.notes}
            return [json.dumps(fields | {key: value for key, value in rest.items() if value})]
        return [str(answer), *answer.notes, *(f"  {answer.written(reaction)}" for reaction in answer.independent)]


def _numbers(coefficients: Sequence[Amount]) -> list[float]:
    return [one if isinstance(one, int) else float(one) for one in coefficients]


def balance_file(
    input: str | PathLike[str], output: str | PathLike[str], per: str | None = None, time_limit: float = TIME_LIMIT
) -> list[Balanced | InputError]:
    """Copy each row of `input` to `output` with its answer, or with why it has none. Returns those, in order."""
    from forge.progress import progress_bar
    from forge.tables import write_table
    from forge_apps.stoichiometry.equation_files import read_equations

    files = PredictSettings.from_values({"input": input, "output": output})
    names, lines = read_equations(files.input)
    if not lines:
        raise InputError(f"{files.input} has no equations. Write one a line, with -> or = between its sides.")
    answers: list[Balanced | InputError] = []
    with progress_bar("balancing", len(lines)) as show:
        for line in lines:
            try:
                answers.append(balance(line.equation, per, time_limit))
            except InputError as error:
                answers.append(error.with_traceback(None))
            show(len(answers), "")
    added = list(_COLUMNS)
    while {name.casefold() for name in names} & set(added):
        added = [f"new_{name}" for name in added]
    rows = ([*line.cells, *_cells(answer)] for line, answer in zip(lines, answers, strict=True))
    write_table(files.output, [*names, *added], rows)
    return answers


def _cells(answer: Balanced | InputError) -> list[str]:
    if isinstance(answer, InputError):
        return ["", "", "", "", str(answer)]
    note = " ".join([*answer.notes, "; ".join(map(answer.written, answer.independent))]).strip()
    return [str(answer), json.dumps(_numbers(answer.coefficients)), json.dumps(answer.unique), note, ""]
