"""The files, summary and tables that every run has: a network's laws, and its reactions that do not balance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from forge.runs.figures import ReportTable
from forge.tables import write_table
from forge.untrained import Solution
from forge.words import counted, first_few
from forge_apps.stoichiometry.laws import Laws
from forge_apps.stoichiometry.network import Network, shown

ROWS_SHOWN = 100


def _table(title: str, caption: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> ReportTable:
    more = f" These are the first {ROWS_SHOWN} of {len(rows):,}." if rows[ROWS_SHOWN:] else ""
    return ReportTable(title, caption + more, header, rows[:ROWS_SHOWN])


def report_laws(folder: Path, network: Network, laws: Laws) -> Solution:
    """Write laws.csv, and unbalanced.csv and excluded.csv where they have rows."""
    rows = (
        [name, *(vector.get(index, 0) for index in range(len(laws.species)))]
        for name, vector in zip(laws.names, laws.vectors, strict=True)
    )
    write_table(folder / "laws.csv", ["law", *laws.species], rows)
    metrics: dict[str, Any] = {
        "conservation_laws": len(laws),
        "species": len(network.species),
        "reactions": len(network.reactions),
    }
    summary, tables = [_verdict(network, laws)], []
    if laws:
        caption = "No reaction changes these sums. laws.csv has every coefficient."
        written = [(name, laws.written(at, 12)) for at, name in enumerate(laws.names)]
        tables.append(_table("Conservation laws", caption, ["Law", "Sum of amounts"], written))
        if not network.compositions and len(laws) <= 5:
            summary += [f"{name}: {text}" for name, text in written]
    if laws.also:
        summary.append(f"Also conserved, as these laws imply: {', '.join(laws.also)}.")
    if not laws.tidy:
        summary.append("The search for smaller, non-negative forms of these laws ran out of time. Raise --time-limit.")
    if network.compositions:
        imbalances = [(reaction, network.imbalance(reaction)) for reaction in network.reactions]
        unbalanced = [
            (
                reaction.name,
                network.written(reaction),
                ", ".join(f"{key} {'+' * (excess > 0)}{shown(excess)}" for key, excess in imbalance.items()),
            )
            for reaction, imbalance in imbalances
            if imbalance
        ]
        unknown = sum(imbalance is None for _, imbalance in imbalances)
        metrics |= {"unbalanced_reactions": len(unbalanced), "unchecked_reactions": unknown}
        unchecked = f" Not checked, for want of a formula: {counted(unknown, 'reaction')}." if unknown else ""
        if unbalanced:
            write_table(folder / "unbalanced.csv", ["reaction", "equation", "imbalance"], unbalanced)
            names = first_few((name for name, *_ in unbalanced), 3)
            summary.append(
                f"Not balanced: {counted(len(unbalanced), 'reaction')} ({names}), listed in unbalanced.csv. "
                f"--exclude leaves reactions out.{unchecked}"
            )
            short = [(name, text if len(text) < 200 else f"{text[:200]}…", excess) for name, text, excess in unbalanced]
            caption = "The imbalance is what the products have more of than the reactants."
            tables.append(
                _table("Reactions that do not balance", caption, ["Reaction", "Equation", "Imbalance"], short)
            )
        else:
            summary.append(f"Every reaction{' that was checked' if unknown else ''} balances.{unchecked}")
    if network.excluded:
        excluded = [(reaction.name, network.written(reaction)) for reaction in network.excluded]
        write_table(folder / "excluded.csv", ["reaction", "equation"], excluded)
        metrics["excluded_reactions"] = len(excluded)
        summary.append(f"Left out {counted(len(excluded), 'reaction')}, listed in excluded.csv.")
    return Solution(laws.describe(), network.digest(), metrics, [*summary, *network.notes], tables=tables)


def _verdict(network: Network, laws: Laws) -> str:
    size = f"{len(network.species):,} species and {counted(len(network.reactions), 'reaction')}"
    if not laws:
        return f"No conservation law holds among {size}. Any exchange reactions can be left out with --exclude."
    named = [name for name in laws.names if not name.startswith("law ")]
    rest = f", and {len(laws) - len(named):,} more" if len(named) < len(laws) else ""
    which = f": {', '.join(named)}{rest}" if named else ""
    return f"{counted(len(laws), 'conservation law')} among {size}{which}. See laws.csv."
