"""Sixteen textbook reactions among 12 species of 4 elements: the size of the network that the paper does not list."""

TOY_EQUATIONS = (
    "2 H2 + O2 -> 2 H2O",
    "2 H2O2 -> 2 H2O + O2",
    "2 CO + O2 -> 2 CO2",
    "CH4 + 2 O2 -> CO2 + 2 H2O",
    "CH4 + H2O -> CO + 3 H2",
    "CO + H2O -> CO2 + H2",
    "CO2 + 4 H2 -> CH4 + 2 H2O",
    "CO + 2 H2 -> CH3OH",
    "2 CH3OH + 3 O2 -> 2 CO2 + 4 H2O",
    "N2 + 3 H2 -> 2 NH3",
    "4 NH3 + 5 O2 -> 4 NO + 6 H2O",
    "2 NO + O2 -> 2 NO2",
    "N2 + O2 -> 2 NO",
    "2 NO + 2 CO -> N2 + 2 CO2",
    "4 NH3 + 6 NO -> 5 N2 + 6 H2O",
    "NO2 + CO -> NO + CO2",
)
