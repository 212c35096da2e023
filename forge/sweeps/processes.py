"""Jobs run in processes of their own: torch's random state is a process's, and a crash must cost only one run.

They are not made by `multiprocessing`, which a Dask worker may not use, and which would run a user's script again.
"""

import gc
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from forge.sweeps.job import Errors, Job, do

log = logging.getLogger("forge")
# An idle process on a cluster would keep its memory, a GPU's included, for ever.
IDLE_SECONDS = 60
_ANSWER = "forge-job-ended "
# Ctrl-C reaches every process of a terminal, and only the parent is to act on it.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); from forge.sweeps.processes import serve; serve()"
)


def serve() -> None:
    """Do the job on each line of standard input. That input ends with the parent, and so does this process."""
    jobs: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        # Not through sys.stdin, whose lock a daemon thread must not hold when Python exits.
        with open(0, "rb", closefd=False) as lines:
            for line in lines:
                jobs.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    # The slow imports overlap the parent's checks. They make no garbage, so the collector need never look at them.
    gc.disable()
    import forge.runs.drawing
    import forge.runs.execute  # noqa: F401

    gc.freeze()
    gc.enable()

    with suppress(Empty):
        while True:
            errors = do(Job.from_json(jobs.get(timeout=IDLE_SECONDS).decode()))
            print(f"\n{_ANSWER}{json.dumps(errors)}", flush=True)


class _Died(Exception):
    pass


class _Process:
    def __init__(self) -> None:
        # Dask sets this threshold for its own workers, and with it glibc returns each step's tensors to the system.
        environment = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # NumPy's threads, one for each core in every process, would only get in each other's way.
            env={"OPENBLAS_NUM_THREADS": "1"} | environment | {"PYTHONIOENCODING": "utf-8"},
        )

    def do(self, job: Job) -> Errors:
        assert self.child.stdin and self.child.stdout
        with suppress(OSError):
            self.child.stdin.write(job.to_json().encode() + b"\n")
            self.child.stdin.flush()
        for raw in self.child.stdout:
            if (line := raw.decode(errors="replace").strip()).startswith(_ANSWER):
                return json.loads(line.removeprefix(_ANSWER))
            if line:
                log.warning(line)
        code = self.child.wait()
        how = f"exit code {code}" if code >= 0 else f"the signal {-code} ({signal.strsignal(-code)})"
        raise _Died(f"Its process ended with {how}{', perhaps for lack of memory' * (code == -9)}.")

    def close(self) -> None:
        self.child.kill()
        with suppress(OSError), self.child:
            pass


class Processes:
    """As many as there are threads that call `do` at once. Each serves one job after another."""

    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._lock, self._closed = threading.Lock(), False

    def warm_up(self, count: int) -> None:
        with self._lock:
            self._drop_ended()
            self._idle += [_Process() for _ in range(count - len(self._idle) - len(self._busy))]

    def _drop_ended(self) -> None:
        for process in [process for process in self._idle if process.child.poll() is not None]:
            self._idle.remove(process)
            process.close()

    def do(self, job: Job) -> Errors:
        """After a crash, go on from the checkpoints once. After another, each run of a batch has a try alone."""
        for _ in range(2):
            try:
                return self._once(job)
            except _Died as error:
                death = str(error)
        left = job.unfinished().runs
        if len(job.runs) == 1:
            return dict.fromkeys(left, death)
        return {name: error for name in left for error in self.do(replace(job, runs={name: left[name]})).values()}

    def _once(self, job: Job) -> Errors:
        with self._lock:
            if self._closed:
                raise InterruptedError
            self._drop_ended()
            process = self._idle.pop() if self._idle else _Process()
            self._busy.add(process)
        errors = None
        try:
            errors = process.do(job)
            return errors
        finally:
            with self._lock:
                self._busy.remove(process)
                # A failure can leave a process unfit for more, as a fault on a GPU does.
                if errors == {} and not self._closed:
                    self._idle.append(process)
                else:
                    process.close()

    def each(self, jobs: Sequence[Job], count: int) -> Generator[tuple[Job, Errors], None, None]:
        """Do `count` jobs at a time, and give each as it ends."""
        threads = ThreadPoolExecutor(count)
        try:
            futures = {threads.submit(self.do, job): job for job in jobs}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            self.close()
            threads.shutdown(cancel_futures=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.child.kill()
            while self._idle:
                self._idle.pop().close()
