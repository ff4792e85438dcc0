"""A job of no statistics, for pool processes to import."""

import os
import time
from pathlib import Path

MB = 10**6


class Ballast:
    """Batches that wait until a file exists, and say where they ran. A copy leaves a file when it is freed."""

    total, memory = 12, 10 * MB

    def __init__(self, folder):
        self.folder, self.data, self.pids, self.has_run = folder, bytes(2 * MB), [], False

    def __del__(self):
        if self.has_run:
            Path(self.folder, f"freed-{os.getpid()}").touch()

    def run(self, index):
        self.has_run = True
        while not Path(self.folder, "gate").exists():
            time.sleep(0.01)
        return os.getpid()

    def gatherer(self):
        return self

    def add(self, index, outcome):
        self.pids.append(outcome)

    def result(self):
        return {"pids": self.pids}
