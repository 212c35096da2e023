"""Balancing equations, a network's conservation laws, and the projection onto them.

Each function is imported when it is first used, so that balancing does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forge_apps.stoichiometry.balance_command import balance_file
    from forge_apps.stoichiometry.balancing import balance
    from forge_apps.stoichiometry.laws import conservation_laws
    from forge_apps.stoichiometry.projection import project
    from forge_apps.stoichiometry.readers import network_from_equations, read_network

__all__ = ["balance", "balance_file", "conservation_laws", "network_from_equations", "project", "read_network"]
_MODULES = {
    "balance": "balancing",
    "balance_file": "balance_command",
    "conservation_laws": "laws",
    "network_from_equations": "readers",
    "project": "projection",
    "read_network": "readers",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
