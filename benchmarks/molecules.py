"""The molecule apps, over seeds that no setting was tuned on: molecules.py [CASE ...]"""

import os
import sys
import tempfile
from pathlib import Path

from common import measure

# The arguments, the number of seeds and the metrics to show.
CASES = {
    "qm9": ("qm9", 3, ("test_mae", "worst_test_error", "baseline_mae")),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FORGE_CACHE"] = scratch  # The first QM9 run pays for its features.
        for case in sys.argv[1:] or CASES:
            measure(*CASES[case], Path(scratch) / case)
