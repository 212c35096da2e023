import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from forge import testing
from forge.heads.hamiltonian import HamiltonianHead
from forge.heads.hamiltonian.adaptive import Field, trace
from forge.heads.hamiltonian.integrators import GaussLegendre, Leapfrog
from forge.heads.hamiltonian.structured.design import Frame, Kinematics, Structure
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.jacobians import row_jacobians
from forge_apps.hamiltonian.reading.systems import SYSTEMS

START = torch.tensor([1.0, -0.4, 0.5, 0.3], dtype=torch.float64)
SYMPLECTIC = torch.tensor(np.kron([[0, 1], [-1, 0]], np.eye(2)))


def double_rates(q, p):
    cosine = (q[:, 0] - q[:, 1]).cos()
    v = torch.stack([p[:, 0] - cosine * p[:, 1], 2 * p[:, 1] - cosine * p[:, 0]], 1) / (2 - cosine**2)[:, None]
    coupling = v[:, 0] * v[:, 1] * (q[:, 0] - q[:, 1]).sin()
    return v, torch.stack([-coupling - 2 * q[:, 0].sin(), coupling - q[:, 1].sin()], 1)


def separable_rates(q, p):
    return p, -q.sin() - q.flip(1) ** 2 * q


def step(integrator, state, dt):
    q, p, dt = state[None, :2], state[None, 2:], torch.tensor(dt, dtype=torch.float64)
    if isinstance(integrator, Leapfrog):
        return torch.cat(integrator(lambda p: p, lambda q: separable_rates(q, None)[1], q, p, dt), 1)[0]
    return torch.cat(integrator(double_rates, q, p, dt), 1)[0]


@pytest.mark.parametrize(("method", "order"), [(Leapfrog, 2), (Leapfrog, 4), *((GaussLegendre, n) for n in (2, 4))])
def test_integrators_have_their_order_and_are_symplectic_and_reversible(method, order):
    rates = separable_rates if method is Leapfrog else double_rates

    def slope(time, state):
        return torch.cat(rates(*torch.tensor(state)[None].chunk(2, 1)), 1)[0].numpy()

    exact = solve_ivp(slope, (0, 2), START.numpy(), "DOP853", rtol=1e-13, atol=1e-14).y[:, -1]
    coarse, fine = (np.linalg.norm(step(method(order, n), START, 2.0).numpy() - exact) for n in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)
    short = method(order, 3)
    jacobian = torch.autograd.functional.jacobian(lambda state: step(short, state, 0.3), START)
    torch.testing.assert_close(jacobian.T @ SYMPLECTIC @ jacobian, SYMPLECTIC, rtol=0, atol=1e-12)
    torch.testing.assert_close(step(short, step(short, START, 0.3), -0.3), START, rtol=0, atol=1e-13)


def field_of(name):
    def rates(q, p):
        return np.split(np.vstack(SYSTEMS[name].rates(np.hstack([q, p]).T)).T, 2, axis=1)

    return Field(rates)


@pytest.mark.parametrize("count", [1, 30])
def test_the_adaptive_integrator_matches_scipy_and_is_symplectic_and_reversible(count):
    system, field = SYSTEMS["double-pendulum"], field_of("double-pendulum")
    starts = system.starts(np.random.default_rng(0), count)
    times = np.tile(np.arange(41) * 0.1, (count, 1))
    paths = trace(field, starts.T, times, np.ones(4), 1e-10, 100)
    assert np.abs(paths - system.simulate(starts, 40)).max() < 1e-8
    assert np.abs(trace(field, paths[:, -1], -times, np.ones(4), 1e-10, 100)[:, -1] - starts.T).max() < 1e-9
    nudged = starts.T[0] + 1e-5 * np.vstack([np.eye(4), -np.eye(4)])
    ends = trace(field, nudged, np.tile([0, 2.0], (8, 1)), np.ones(4), 1e-11, 100)[:, -1]
    jacobian = (ends[:4] - ends[4:]).T / 2e-5
    assert jacobian.T @ SYMPLECTIC.numpy() @ jacobian == pytest.approx(SYMPLECTIC.numpy(), abs=1e-6)


def test_a_collision_ends_one_trajectory_and_not_the_others():
    starts, times = np.array([[1.0, 0, 0, 0], [1, 0, 0, 1]]), np.tile([0, 0.5, 2, 3], (2, 1))
    paths = trace(field_of("kepler"), starts, times, np.ones(4), 1e-9, 100)
    assert np.isnan(paths).any(2).tolist() == [[False, False, True, True], [False] * 4]
    assert paths[1, -1, :2] == pytest.approx([np.cos(3), np.sin(3)], abs=1e-9)


TWO = {"bodies": ((0, 1), (2, 3)), "species": (0, 1)}


@pytest.mark.parametrize(
    "structure",
    [
        Structure(degree=4, inertia="diagonal"),
        Structure(periodic=(0, 2), degree=3, inertia="matrix", inertia_degree=2),
        Structure(periodic=(0, 1, 2, 3), degree=1, inertia="matrix", inertia_degree=2, linked=True),
        Structure(smooth=4),
        Structure(radial="pairwise", coupling=3, bodies=((0,), (1,), (2,), (3,)), species=(0, 0, 1, 1)),
        Structure(radial="central", **TWO),
        Structure(radial="pairwise", curve=6, soft=True, degree=1, **TWO),
    ],
)
def test_every_term_has_the_forces_of_its_energy_in_torch_and_numpy(structure):
    torch.manual_seed(0)
    head = StructuredHead(4, structure, Frame((0.3, -1, 2, 0), (1, 2, 0.5, 1.5), (1, 4, 0.25, 2.25)))
    q, p, a = torch.randn(3, 200, 4, dtype=torch.float64)
    with torch.no_grad():
        for term in head.potentials:
            term.place(Kinematics(q, p, a, torch.ones(200, 1)))
        for parameter in head.parameters():
            parameter += 0.003 * torch.randn_like(parameter)
    # The last rows lie far outside the data, where the series level off.
    q = torch.cat([q[:20], 6 * q[20:30]]) if structure.radial or structure.smooth else q[:30]
    v, f = head.rates(q, p[:30])
    by_q, by_p = HamiltonianHead.gradients(head, q, p[:30])
    torch.testing.assert_close((v, f), (by_p, -by_q), rtol=1e-7, atol=1e-9)
    assert np.hstack(head.field(np).rates(q.numpy(), p[:30].numpy())) == pytest.approx(
        torch.cat([v, f], 1).detach().numpy()
    )


def test_row_jacobians_are_those_of_each_row():
    layer, rows = torch.nn.Linear(2, 3).double(), torch.randn(5, 2, dtype=torch.float64)
    values, jacobian = row_jacobians(layer, lambda layer, rows: [layer(rows).sin()], rows, ["bias"])
    slopes = layer(rows).cos().detach()
    torch.testing.assert_close(values, layer(rows).sin().detach())
    torch.testing.assert_close(jacobian, torch.cat([slopes[..., None] * layer.weight, slopes.diag_embed()], 2).detach())


class Coupled(HamiltonianHead):
    def __init__(self, dim):
        super().__init__(dim)
        self.weights = torch.nn.Parameter(torch.full((3,), 0.3))

    def energy(self, q, p):
        return torch.stack([q * q, p * p, (q * p) ** 2], -1).sum(1) @ self.weights


def test_a_head_that_does_not_separate_needs_only_its_energy():
    checks = type("Checks", (testing.HamiltonianHeadChecks,), {"head": Coupled})()
    checks.test_it_moves_as_its_own_energy_says()
