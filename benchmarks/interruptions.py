"""Kill each app at random moments until it finishes, and compare its model with an unbroken run's."""

import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from common import command, timed

CASES = {
    "group": "group --group Z97 --recipe paper --steps 2000",
    "hamiltonian": "hamiltonian --system henon-heiles --noise 0.01",
    "qm9": "qm9 --steps 600 --train-size 10000",
}


def unsaved_seconds(run: Path) -> float:
    """The time since training last saved, or began."""
    marks = [path.stat().st_mtime for path in (run / "checkpoints").rglob("[0-9]*.safetensors")]
    return time.time() - max(marks) if marks else 0.0


def interrupt_until_done(arguments: list[str], run: Path, chance: random.Random) -> tuple[int, float]:
    interruptions, most_lost = 0, 0.0
    while not (run / "results.json").exists():
        launched = time.time()
        words = ["resume", run] if (run / "config.toml").exists() else [*arguments, "--out", run]
        process = subprocess.Popen(command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            process.wait(chance.uniform(0.2, 10))
        except subprocess.TimeoutExpired:
            # Until this process has saved, the newest checkpoint's age is mostly its start-up.
            if (age := unsaved_seconds(run)) < time.time() - launched:
                most_lost = max(most_lost, age)
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            process.wait()
            interruptions += 1
        else:
            if process.returncode:
                raise SystemExit(f"forge-app {words} failed")
    return interruptions, most_lost


if __name__ == "__main__":
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in CASES.items():
            arguments = [*words.split(), "--device", "cpu"]
            whole, broken = Path(scratch, name), Path(scratch, f"{name}-broken")
            timed(*arguments, "--out", whole)
            count, lost = interrupt_until_done(arguments, broken, chance)
            same = (whole / "model.safetensors").read_bytes() == (broken / "model.safetensors").read_bytes()
            print(f"{name}: {count} interruptions, at most {lost:.1f} s unsaved, identical model: {same}", flush=True)
