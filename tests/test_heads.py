import pytest
import torch

from forge import testing
from forge.heads.group_table.mlp import MLPHead
from forge.heads.hamiltonian.paper import PaperHead

KINDS = (
    testing.TableHeadChecks,
    testing.HamiltonianHeadChecks,
    testing.MessageHeadChecks,
    testing.StoichiometryHeadChecks,
)
for kind in KINDS:
    for name in kind.heads.names():
        title = f"Test{kind.__name__}_{name}"
        globals()[title] = type(title, (kind,), {"head": name})


class MixesRows(MLPHead):
    def forward(self, left, right):
        logits = super().forward(left, right)
        return logits - logits.mean(0)


class HidesState(MLPHead):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.shift = torch.randn(5)

    def forward(self, left, right):
        return super().forward(left, right) + self.shift


class Branches(MLPHead):
    def forward(self, left, right):
        logits = super().forward(left, right)
        return logits if logits.sum() > 0 else -logits


class WrongForce(PaperHead):
    def force(self, q):
        return 1.1 * super().force(q)


@pytest.mark.parametrize(
    ("kind", "head", "check"),
    [
        (testing.TableHeadChecks, MixesRows, "test_a_row_does_not_depend_on_the_rest_of_its_batch"),
        (testing.TableHeadChecks, HidesState, "test_its_stored_state_is_all_that_it_needs"),
        (testing.TableHeadChecks, HidesState, "test_follows_its_device"),
        (testing.TableHeadChecks, Branches, "test_a_member_of_a_population_agrees_with_its_solo_run"),
        (testing.HamiltonianHeadChecks, WrongForce, "test_it_moves_as_its_own_energy_says"),
    ],
)
def test_the_checks_catch_a_faulty_head(kind, head, check):
    with pytest.raises((AssertionError, RuntimeError)):
        getattr(type("Checks", (kind,), {"head": head})(), check)()


def test_a_message_head_leaves_no_temporary_file(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    type("Unseen", (testing.MessageHeadChecks.heads.load("bilinear"),), {"__module__": __name__})(8, 2, 3)
    assert not list(tmp_path.glob("*.py"))
