"""Networks in SBML."""

import re
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from forge.errors import InputError
from forge.files import read_limited
from forge.words import first_few
from forge_apps.stoichiometry.equations import exact_amount
from forge_apps.stoichiometry.formulas import CHARGE, Amount, Composition, FormulaError, readings
from forge_apps.stoichiometry.network import Network, Reaction, with_formulas_from_names

MAX_MEGABYTES, MAX_TAGS = 256, 5_000_000
_SBML_ATOM = re.compile(r"([A-Z][a-z]*)([0-9]{1,15}(?:\.[0-9]{1,15})?)?")


def _model(path: Path) -> Element:
    content = read_limited(path, MAX_MEGABYTES)
    if content.count(b"<") > MAX_TAGS:
        raise InputError(f"{path} has more than {MAX_TAGS:,} tags, which is the limit. Export it without annotations.")
    if b"<!ENTITY" in content:
        raise InputError(f"{path} defines XML entities, which can swell without bound. Export it again without them.")
    try:
        model = ElementTree.fromstring(content).find("{*}model")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not XML that can be read: {error}. Export it again.") from None
    if model is None:
        raise InputError(f"{path} is not SBML: it has no model. Check that it is the right file.")
    return model


def read_sbml(path: Path) -> Network:
    """Levels 1 to 3, with formulas and charges from the fbc package or from COBRA's notes."""
    model = _model(path)
    setters = (*_listed(model, "listOfRules"), *_listed(model, "listOfInitialAssignments"))
    computed = {name for setter in setters if (name := setter.get("variable") or setter.get("symbol"))}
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
                amount = _stoichiometry(reference, computed)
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
        notes.append(f"The laws are those of the reactions alone. Rules or events also change {first_few(ruled, 5)}.")
    network = Network(list(numbers), reactions, compositions, notes=notes)
    return network if compositions else with_formulas_from_names(network)


def _listed(parent: Element, tag: str) -> Iterator[Element]:
    return (child for child in parent.iterfind(f"{{*}}{tag}/*") if not child.tag.endswith(("notes", "annotation")))


def _stoichiometry(reference: Element, computed: Collection[str]) -> Amount:
    """`computed` holds the ids whose values come from rules and assignments."""
    if (math := reference.find("{*}stoichiometryMath/{*}math/*")) is not None:
        if not math.tag.endswith("cn") or len(math):
            raise ValueError
        return exact_amount(math.text or "")
    if reference.get("id") in computed:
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
