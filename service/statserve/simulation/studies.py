"""Ready-made simulations, each with the question that it asks and the answer that a test holds it to."""

from typing import Any

from statserve.simulation.specs import SimulationSpec
from statserve.values import Value

CUBE = {"kind": "uniform", "low": -1, "high": 1}
CORRELATED = {"kind": "normal", "correlation": 0.7}
TWO_CLOUDS = {
    "kind": "mixture",
    "classes": {
        "blue": {"means": [[-1.5, 0], [0.5, 1.5], [1, -1.5]], "sd": 0.6, "prior": 0.5},
        "orange": {"means": [[0, 0], [2, 0.5], [-1, 2]], "sd": 0.6, "prior": 0.5},
    },
}
_OLS = {"kind": "ols"}


class Study(Value):
    title: str
    question: str
    conclusion: str
    spec: SimulationSpec

    @property
    def request(self) -> dict[str, Any]:
        """The body to post."""
        return self.spec.model_dump(mode="json", exclude_unset=True)


def _study(title: str, question: str, conclusion: str, **request: Any) -> Study:
    spec = SimulationSpec.model_validate({"name": title, **request})
    return Study(title=title, question=question, conclusion=conclusion, spec=spec)


def _function(truth: str, *, dimension: int | list[int], noise_sd: float, inputs: object = CUBE) -> dict[str, object]:
    return {"kind": "function", "truth": truth, "dimension": dimension, "inputs": inputs, "noise_sd": noise_sd}


def _curse(title: str, truth: str, conclusion: str) -> Study:
    return _study(
        title,
        "With 1,000 noiseless points, how well does the nearest one predict at the origin as dimension grows?",
        conclusion,
        population=_function(truth, dimension=list(range(1, 11)), noise_sd=0),
        n_train=1000,
        methods=[{"kind": "knn", "k": 1, "standardize": False}],
        test={"points": "origin"},
        pointwise=True,
        replicates=200,
    )


def _irrelevant_inputs(title: str, truth: str, conclusion: str) -> Study:
    return _study(
        title,
        "Only the first input matters. Which method suffers more as irrelevant inputs are added?",
        conclusion,
        population=_function(truth, dimension=[1, 2, 3, 5, 10, 20], noise_sd=0.3),
        n_train=100,
        methods=[_OLS, {"kind": "knn", "k": 5}],
    )


def _shrinkage(title: str, truth: str, conclusion: str) -> Study:
    return _study(
        title,
        "Forty rows have 15 correlated inputs. Is it better to shrink the coefficients, or to select among them?",
        conclusion,
        population=_function(truth, dimension=15, noise_sd=1, inputs=CORRELATED),
        n_train=40,
        methods=[_OLS, {"kind": "ridge"}, {"kind": "lasso"}, {"kind": "subset"}, {"kind": "pcr"}, {"kind": "pls"}],
        replicates=100,
    )


STUDIES = {
    "flexibility": _study(
        "1. Training error falls with flexibility; test error is U-shaped",
        "Does a more flexible fit to 80 noisy points of a sine predict better?",
        "Only up to a point. Training error falls all the way, but test error turns up again as bias gives way to"
        " variance, and it never goes below the noise.",
        population=_function("sin(4*x1)", dimension=1, noise_sd=0.4),
        n_train=80,
        methods=[{"kind": "knn", "k": [1, 2, 3, 5, 8, 12, 20, 30, 50]}, {"kind": "ols", "degree": list(range(1, 11))}],
        test={"n": 200},
        pointwise=True,
    ),
    "curse_wide": _curse(
        "2a. The curse of dimension: 1-NN on exp(−‖x‖²) at the origin",
        "exp(-sum(x^2))",
        "The neighbour drifts away, so the mean prediction falls from 1 to below ½, and the error is nearly all bias.",
    ),
    "curse_narrow": _curse(
        "2b. The curse of dimension: 1-NN on exp(−8‖x‖²) at the origin",
        "exp(-8*sum(x^2))",
        "The narrow peak is lost sooner. By ten dimensions the prediction is nearly 0, where the truth is 1.",
    ),
    "linear_truth": _irrelevant_inputs(
        "3a. Least squares against KNN as dimension grows: a linear truth",
        "2*x1",
        "Least squares has the right shape, and wins in every dimension.",
    ),
    "curved_truth": _irrelevant_inputs(
        "3b. Least squares against KNN as dimension grows: a curved truth",
        "2*sin(3*x1)",
        "KNN wins by far in one dimension, and is behind in ten. Irrelevant inputs cost it more than the wrong shape"
        " costs least squares.",
    ),
    "consistency": _study(
        "4. KNN approaches the regression function as n and k grow, with k/n → 0",
        "Given enough rows, does KNN learn the truth?",
        "Only if k grows too. One neighbour's error settles at twice the noise, while with k tuned the error"
        " approaches the noise itself.",
        population=_function("sin(3*x1) + x2^2", dimension=2, noise_sd=0.5),
        n_train=[30, 100, 300, 1000, 3000, 10000],
        methods=[{"kind": "knn", "k": 1}, {"kind": "knn"}],
        cv={"folds": 3},
        replicates=20,
    ),
    "sparse_truth": _shrinkage(
        "5a. Shrinkage and selection on correlated inputs: a sparse truth",
        "3*x1 - 2*x2",
        "Where two inputs matter, best subset wins, and then the lasso. Keeping every input gains little.",
    ),
    "dense_truth": _shrinkage(
        "5b. Shrinkage and selection on correlated inputs: a dense truth",
        "0.3*sum(x)",
        "Where all matter a little, the methods that keep every input win: PLS, PCR and ridge. The lasso is behind"
        " them, and best subset is worse than least squares.",
    ),
    "bayes_error": _study(
        "6. KNN and linear classifiers against the Bayes error",
        "Two classes are interleaved clouds. How near to the best possible rule does each classifier come?",
        "KNN with a moderate k comes within a few points of the Bayes error. Linear rules stay far above it, and what"
        " they lose is bias.",
        population=TWO_CLOUDS,
        n_train=200,
        methods=[{"kind": "knn", "k": [1, 3, 5, 9, 15, 25, 45, 75, 151]}, _OLS, {"kind": "logistic"}],
        test={"n": 2000},
        replicates=100,
    ),
    "probabilities": _study(
        "7. Dimension hurts probabilities long before decisions",
        "The class depends on the first input alone. What do noise inputs do to KNN's probabilities and decisions?",
        "The probabilities shrink towards ½, and their error grows nearly a hundredfold. They usually stay on the right"
        " side of ½, so the test error only about doubles.",
        population={
            "kind": "binary",
            "probability": "logistic(10*x1)",
            "dimension": [1, 2, 3, 5, 10, 20],
            "inputs": CUBE,
        },
        n_train=500,
        methods=[{"kind": "knn", "k": 51}],
        replicates=100,
    ),
    "dataset": _study(
        "8. The decomposition on an uploaded dataset",
        "Does k trade variance for bias on a real table, whose truth is unknown?",
        "Yes. Variance falls as k grows, bias and noise together end higher, and the best k lies between.",
        population={"kind": "dataset", "dataset": "example-regression", "target": "y"},
        methods=[{"kind": "knn", "k": [1, 2, 4, 8, 16, 32, 64]}, _OLS],
    ),
}
