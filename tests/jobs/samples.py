"""Jobs of several lengths."""

from tests.servers import eventually

POPULATION = {"kind": "function", "truth": "sin(3*x1)", "dimension": 6}
SHORT = {"population": POPULATION, "methods": [{"kind": "knn", "k": [1, 5]}, {"kind": "lasso"}], "replicates": 30}
MEDIUM = {"population": POPULATION, "n_train": 1000, "methods": [{"kind": "knn", "k": 20}], "replicates": 200}
LONG = MEDIUM | {"replicates": 10**6}


def running(api, spec, path="/v1/simulations"):
    job = api.submit(spec, path)
    eventually(lambda: api.job(job)["status"] == "running")
    return job
