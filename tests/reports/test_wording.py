import numpy as np
import pytest

from statserve.reports.templating import Estimate, figure, percent, prose
from statserve.reports.verdict import verdict
from tests.direct import fit, frame

X = np.random.default_rng(0).normal(size=(200, 2))
HELD_OUT = X[:, 1] > 0
OLS = {"kind": "ols"}
TEST = {"where": "held"}


def with_split(y):
    return frame(X[:, :1], y).with_columns(held=HELD_OUT)


def test_the_sentence_has_the_error_of_the_model_and_of_the_average():
    y = 3 * X[:, 0] + np.random.default_rng(1).normal(size=200)
    line = np.polyfit(X[~HELD_OUT, 0], y[~HELD_OUT], 1)
    miss = np.sqrt(np.mean((np.polyval(line, X[HELD_OUT, 0]) - y[HELD_OUT]) ** 2))
    guess = y[HELD_OUT].std()
    spoken = verdict(fit(with_split(y), OLS, exclude=["held"], test=TEST).info)
    assert spoken.sentence == (
        f"On rows that it had not seen, this model typically misses y by {miss:.3g}."
        f" Guessing the average would miss by {guess:.3g}, so the model has {1 - miss / guess:.0%} less error."
    )
    assert f"{HELD_OUT.sum()} test rows" in spoken.basis


def test_a_few_large_misses_are_owned_up_to():
    y = X[:, 0] + 1000 * (np.arange(200) == np.argmax(HELD_OUT))
    basis = verdict(fit(with_split(y), OLS, exclude=["held"], test=TEST).info).basis
    assert basis.endswith(f"the average miss is {1000 / HELD_OUT.sum():.3g}.")


def test_a_classifier_that_only_guesses_is_said_to_be_no_better():
    y = np.where(np.arange(200) % 10, "common", "rare")
    sentence = verdict(fit(with_split(y), {"kind": "logistic"}, exclude=["held"], cv={}).info).sentence
    assert "wrong class 10% of the time" in sentence
    assert "“common”, would be wrong 10% of the time, so by this measure the model does no better" in sentence


def test_an_option_in_a_message_is_code_and_the_rest_stays_text():
    assert prose("`row` has `<b>`") == "<code>row</code> has `&lt;b&gt;`"
    assert prose("Set `date_order` to `dmy`.") == "Set “Date order” to “Day first”."


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567.8, "1,234,568"), (0.012345, "0.01235"), (-0.0, "0"), (2e-12, "2e-12"), (999.96, "1000"), (None, "")],
)
def test_figures(value, text):
    assert figure(value) == text


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (18265.3, 17000.0, "18,000"),
        (0.0009306, 0.0012, "0.0009"),
        (-2e-6, 0.002, "0.0000"),
        (3.14159e-9, 2e-10, "3.14e-09"),
    ],
)
def test_an_estimate_has_no_digits_beyond_its_errors(value, error, text):
    assert Estimate(value, error).text(value) == text


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (0.0002, "0.02%"), (0.027, "2.7%"), (0.5, "50%"), (0.9996, "99.96%"), (1, "100%")]
)
def test_only_none_is_nought_per_cent_and_only_all_is_a_hundred(share, text):
    assert percent(share) == text
