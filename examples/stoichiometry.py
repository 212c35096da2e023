"""Balance an equation, find a network's conservation laws, and snap noisy changes to them."""

from forge_apps.stoichiometry import balance, conservation_laws, network_from_equations, project

print(balance("Cu + HNO3 -> Cu(NO3)2 + NO + H2O"))

# `read_network(path)` reads such a network from a file.
network = network_from_equations(["CH4 + H2O -> CO + 3 H2", "CO + H2O -> CO2 + H2"])
laws = conservation_laws(network)
for number, name in enumerate(laws.names):
    print(f"{name} is conserved: {laws.written(number)}")

measured = {"CH4": -2.2, "H2O": -2.6, "CO": 1.3, "H2": 6.4, "CO2": 0.8}
[snapped] = project([[measured[name] for name in laws.species]], laws.rows()).values.tolist()
print("The nearest whole changes that obey them:", dict(zip(laws.species, snapped, strict=True)))
