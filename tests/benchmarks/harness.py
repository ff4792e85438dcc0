"""Timing both sides of a workload, checking that they agree, and printing a row."""

import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".venv-peers/bin"
ADELIE = HERE.parents[1] / ".venv-adelie/bin"
MLSERVER = HERE.parents[1] / ".venv-mlserver/bin"
WORKLOADS = {}
PATIENCE = 25  # seconds for one call of a peer
SETTING_UP = 8  # and for its imports and its data
UNFINISHED = "unfinished"


def workload(function):
    WORKLOADS[function.__name__] = function
    return function


def timed(call, repeats=5):
    """The median time after one call to warm up, and the last answer."""
    answer, times = call(), []
    while len(times) < repeats and sum(times) < 3:
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), answer


def peer(name, **inputs):
    """(seconds, answer) of a function in peers.py or peers.R, in a process of its own; None if it is not installed."""
    with TemporaryDirectory() as folder:
        for key, value in inputs.items():
            if isinstance(value, bytes):
                Path(folder, f"{key}.bytes").write_bytes(value)
            elif name.startswith("r_"):
                np.asarray(value, dtype=float).T.tofile(Path(folder, key))
            else:
                np.save(Path(folder, key), value)
        python = (ADELIE if name.startswith("adelie") else PEERS) / "python"
        command = ["Rscript", HERE / "peers.R"] if name.startswith("r_") else [python, HERE / "peers.py"]
        if not shutil.which(command[0]):
            return None
        try:
            done = subprocess.run(
                [*command, name, folder],
                capture_output=True,
                timeout=PATIENCE + SETTING_UP,
                text=True,
                env=os.environ | {"TQDM_DISABLE": "1"},
            )
        except subprocess.TimeoutExpired:
            return UNFINISHED
    if done.returncode and any(sign in done.stderr for sign in ("ModuleNotFoundError", "no package called")):
        return None
    assert not done.returncode, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


def compare(work, ours, peers, tolerance=1e-6, *, rate=False):
    """Print a row. `peers` maps each label to its measurement, whose answer must be within `tolerance` of ours."""
    figure, answer = ours
    cells = []
    for label, measured in peers.items():
        if measured is None:
            cells.append(f"{label}: skipped")
            continue
        if measured == UNFINISHED:
            cells.append(f"{label} over {PATIENCE} s: **over {PATIENCE / figure:.1f}×**")
            continue
        np.testing.assert_allclose(answer, measured[1], rtol=tolerance, atol=1e-9, err_msg=f"{work}: {label} disagrees")
        ratio = figure / measured[0] if rate else measured[0] / figure
        decimals = 2 if ratio < 2 else 1 if ratio < 20 else 0
        cells.append(f"{label} {shown(measured[0], rate=rate)}: **{ratio:.{decimals}f}×**")
    report(work, shown(figure, rate=rate), "; ".join(cells))


def report(work, ours, rest=""):
    print(f"| {work} | {ours} | {rest} |", flush=True)


def shown(figure, *, rate=False):
    if rate:
        return f"{figure:,.0f}/s"
    return f"{1000 * figure:.3g} ms" if figure < 0.1 else f"{figure:.3g} s"


def linear(n, p, signal=10, correlation=0.0, seed=0):
    """Normal inputs, of which the first few matter, and unit noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    if correlation:
        X = np.sqrt(1 - correlation) * X + np.sqrt(correlation) * rng.normal(size=(n, 1))
    return X, X[:, :signal] @ rng.normal(size=min(signal, p)) + rng.normal(size=n)


def columns(X, y=None):
    return {f"x{j + 1}": np.ascontiguousarray(X[:, j]) for j in range(X.shape[1])} | ({} if y is None else {"y": y})
