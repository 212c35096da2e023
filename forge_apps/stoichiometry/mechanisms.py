"""Networks in the formats of other programs: Cantera's YAML, and SBML."""

import gzip
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from forge.errors import InputError, suggest
from forge_apps.stoichiometry.equations import exact_amount
from forge_apps.stoichiometry.formulas import CHARGE, Amount, Composition, FormulaError, readings
from forge_apps.stoichiometry.network import Network, Reaction, with_formulas_from_names

_PHASES = re.compile(r"^phases:.*?(?=^[A-Za-z]|\Z)", re.MULTILINE | re.DOTALL)
_SBML_ATOM = re.compile(r"([A-Z][a-z]*)([0-9]{1,15}(?:\.[0-9]{1,15})?)?")


def read_cantera(path: Path, phase: str | None = None) -> Network:
    """The reactions of every phase, or of one. A name with no folder may be that of a mechanism that Cantera ships."""
    try:
        import cantera
    except ImportError:
        raise InputError(f"Reading {path} needs Cantera. Install it with `pip install cantera`.") from None

    notes = []
    if not path.exists() and path.absolute().parent == Path.cwd():
        for shipped in (Path(cantera.__file__).parent / "data").rglob("*.yaml"):
            if shipped.name == path.name:
                path, notes = shipped, [f"Read the {path.name} that comes with Cantera."]
    phases = _phases(path)
    if phase is not None and phase not in phases:
        raise InputError(f"{path} has no phase {phase!r}. {suggest(phase, phases)}")
    numbers: dict[str, int] = {}
    compositions: dict[int, Composition] = {}
    reactions: list[Reaction] = []
    read = []
    for name in phases if phase is None else [phase]:
        solution = _load_phase(path, name, phases)
        if solution.kinetics_model.lower() == "none" or not solution.n_reactions:
            continue
        for part in (solution, *getattr(solution, "adjacent", {}).values()):
            for species in part.species():
                # Cantera counts electrons as the element E.
                atoms = {element: exact_amount(count) for element, count in species.composition.items() if count}
                atoms = {CHARGE if key == "E" else key: -one if key == "E" else one for key, one in atoms.items()}
                if compositions.setdefault(numbers.setdefault(species.name, len(numbers)), atoms) != atoms:
                    raise InputError(f"{path}: two phases have different species called {species.name}. Use --phase.")
        # Phases that differ only in their equation of state list the same reactions.
        earlier = {reaction.title for reaction in reactions}
        if added := [one for one in _reactions_of(solution, numbers) if one.title not in earlier]:
            reactions += added
            read.append(name)
    if not reactions:
        where = f" in the phase {phase!r}" if phase else ""
        raise InputError(f"{path} has no reactions{where}. Check that it is the right file.")
    if len(read) > 1:
        notes.append(f"Read the reactions of the phases {', '.join(read)}. --phase chooses one.")
    return Network(list(numbers), reactions, compositions, notes=notes)


def _load_phase(path: Path, name: str, phases: Mapping[str, Mapping[str, Any]]) -> Any:
    import cantera

    try:
        with warnings.catch_warnings(action="ignore"):
            if "adjacent-phases" in phases[name] or phases[name].get("kinetics") in ("surface", "edge"):
                return cantera.Interface(str(path), name)
            return cantera.Solution(str(path), name, transport_model=None)
    except (cantera.CanteraError, ValueError, TypeError) as error:
        lines = (line.strip() for line in str(error).splitlines() if line.strip("* ") and line[0] not in "|>")
        other = " To read one phase alone, name it with --phase." if len(phases) > 1 else ""
        raise InputError(f"{path}: Cantera cannot read the phase {name!r}. {' '.join(lines)[:600]}{other}") from None


def _reactions_of(solution: Any, numbers: Mapping[str, int]) -> Iterator[Reaction]:
    def side(amounts: Mapping[str, float]) -> dict[int, Amount]:
        """A reaction may spell a species in another letter case, which Cantera resolves."""
        names = (solution.kinetics_species_name(solution.kinetics_species_index(name)) for name in amounts)
        return {numbers[name]: exact_amount(amount) for name, amount in zip(names, amounts.values(), strict=True)}

    for one in solution.reactions():
        yield Reaction(one.ID or one.equation, side(one.reactants), side(one.products), one.equation)


def _phases(path: Path) -> dict[str, Mapping[str, Any]]:
    """Cantera cannot list a file's phases. Only their section is parsed, since all of a large file takes long."""
    from ruamel.yaml import YAML, YAMLError

    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if re.search(r"\bextensions[\"']?\s*:", text):
        raise InputError(f"{path} has extensions, which would run Python code. Remove that section to read it.")
    with suppress(YAMLError, TypeError, KeyError, RecursionError):
        if section := _PHASES.search(text):
            return {str(entry["name"]): entry for entry in YAML(typ="safe").load(section[0])["phases"]}
    raise InputError(f"{path} is not a Cantera mechanism: it has no list of named phases.")


def read_sbml(path: Path) -> Network:
    """Levels 1 to 3, with formulas and charges from the fbc package or from COBRA's notes."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            model = ElementTree.parse(file).find("{*}model")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (ElementTree.ParseError, EOFError, zlib.error, LookupError, ValueError) as error:
        raise InputError(f"{path} is not XML that can be read: {error}. Export it again.") from None
    if model is None:
        raise InputError(f"{path} is not SBML: it has no model. Check that it is the right file.")
    numbers: dict[str, int] = {}
    compositions, fixed = {}, set()
    for species in _listed(model, "listOfSpecies"):
        attributes = {key.rpartition("}")[2]: value for key, value in species.items()}
        name = attributes.get("id") or attributes.get("name", "")
        if {attributes.get("boundaryCondition"), attributes.get("constant")} & {"true", "1"}:
            fixed.add(name)
            continue
        number = numbers.setdefault(name, len(numbers))
        if (composition := _composition(species, attributes)) is not None:
            compositions[number] = composition

    def side(reaction: Element, name: str, tag: str) -> dict[int, Amount]:
        amounts: dict[int, Amount] = {}
        for reference in _listed(reaction, tag):
            species = reference.get("species") or reference.get("specie", "")
            if species in fixed:
                continue
            if species not in numbers:
                raise InputError(
                    f"{path}: the reaction {name} has the species {species!r}, which the model does not list."
                )
            try:
                amount = _stoichiometry(reference, model)
            except (ValueError, OverflowError, ZeroDivisionError):
                raise InputError(
                    f"{path}: in the reaction {name}, the stoichiometry of {species} is not a fixed number."
                ) from None
            amounts[numbers[species]] = amounts.get(numbers[species], 0) + amount
        return amounts

    reactions = []
    for reaction in _listed(model, "listOfReactions"):
        name = reaction.get("id") or reaction.get("name", "")
        sides = (side(reaction, name, tag) for tag in ("listOfReactants", "listOfProducts"))
        reactions.append(Reaction(name, next(sides), next(sides), reaction.get("name", "")))
    if not reactions or not numbers:
        raise InputError(f"{path} has no reactions that change a species. Check that it is the right file.")
    notes = (
        [f"Boundary and constant species, which reactions do not change, are left out: {len(fixed):,}."]
        if fixed
        else []
    )
    if ruled := sorted(numbers.keys() & {rule.get("variable", "") for rule in model.iterfind(".//*[@variable]")}):
        notes.append(
            f"The laws are those of the reactions alone. "
            f"Rules or events also change {', '.join(ruled[:5])}{' and more' if ruled[5:] else ''}."
        )
    network = Network(list(numbers), reactions, compositions, notes=notes)
    return network if compositions else with_formulas_from_names(network)


def _listed(parent: Element, tag: str) -> Iterator[Element]:
    return (child for child in parent.iterfind(f"{{*}}{tag}/*") if not child.tag.endswith(("notes", "annotation")))


def _stoichiometry(reference: Element, model: Element) -> Amount:
    if (math := reference.find("{*}stoichiometryMath/{*}math/*")) is not None:
        if not math.tag.endswith("cn") or len(math):
            raise ValueError
        return exact_amount(math.text or "")
    if name := reference.get("id"):
        setters = (*_listed(model, "listOfRules"), *_listed(model, "listOfInitialAssignments"))
        if any(name in (setter.get("variable"), setter.get("symbol")) for setter in setters):
            raise ValueError
    amount = exact_amount(reference.get("stoichiometry", 1))
    return Fraction(amount, int(divisor)) if (divisor := reference.get("denominator")) else amount


def _composition(species: Element, attributes: Mapping[str, str]) -> Composition | None:
    """None where the formula is absent or cannot be read. Groups such as R and X count as elements."""
    notes = "\n".join(text for note in species.iterfind("{*}notes") for text in note.itertext())
    noted = {key.upper(): value for key, value in re.findall(r"(?im)^ *(formula|charge): *(\S+)", notes)}
    formula = attributes.get("chemicalFormula") or noted.get("FORMULA", "")
    atoms: Composition = {}
    try:
        if formula and not _SBML_ATOM.sub("", formula):
            for symbol, count in _SBML_ATOM.findall(formula):
                atoms[symbol] = atoms.get(symbol, 0) + exact_amount(count or 1)
        else:
            atoms = dict(readings(formula)[0].composition)
        atoms[CHARGE] = exact_amount(attributes.get(CHARGE) or noted.get("CHARGE") or atoms.get(CHARGE, 0))
    except (FormulaError, ValueError, OverflowError):
        return None
    return {key: count for key, count in atoms.items() if count}
