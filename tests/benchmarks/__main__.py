"""`make bench` runs every workload; `make bench ARGS="ols knn"` those whose names have one of the words."""

import subprocess
import sys

from tests.benchmarks import (  # noqa: F401
    accuracy,
    cluster,
    families,
    fits,
    interfaces,
    production,
    scaling,
    serving,
    shapes,
    simulations,
)
from tests.benchmarks.harness import WORKLOADS
from tests.servers import server

print("| Work | statserve | Peers, and how many times faster statserve is |\n|---|---|---|")
for name, run in WORKLOADS.items():
    if any(word in f"{run.__module__.rpartition('.')[2]}.{name}" for word in sys.argv[1:] or [""]):
        with server(log=subprocess.DEVNULL) as api:
            # Let the pool's processes finish starting, so that they take no core from the first timing.
            api.result(api.submit({"population": {"kind": "function", "truth": "0"}, "methods": [{"kind": "ols"}]}))
            run(api)
