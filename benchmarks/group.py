"""The group app, over seeds that no setting was tuned on: group.py [CASE ...]"""

import sys
import tempfile
from pathlib import Path

from common import measure

Z97 = "group --group Z97 --train-fraction 0.3"
GROKKING = ("steps_to_99", "held_out_accuracy")
# The arguments, the number of seeds and the metrics to show.
CASES = {
    "z97": (Z97, 10, GROKKING),
    "z97-paper": (f"{Z97} --recipe paper", 3, GROKKING),
    "z97-paper-plain": (f"{Z97} --recipe paper --grokfast 0", 3, GROKKING),
    "z97-mlp": (f"{Z97} --compare", 3, ("mlp_steps_to_99", "mlp_train_seconds")),
    "s5": ("group --group S5", 10, GROKKING),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            measure(*CASES[case], Path(scratch) / case)
