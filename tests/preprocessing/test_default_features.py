import pytest

from statserve.errors import InvalidInput
from tests.direct import fit, read

OLS = {"kind": "ols"}
N = 120


def features(columns, target="y", **spec):
    cells = {"fare": lambda i: 5 + i * 7 % 31, "y": lambda i: 1 + i * 5 % 13, **columns}
    lines = [",".join(cells), *(",".join(str(cell(i)) for cell in cells.values()) for i in range(1, N + 1))]
    return fit(read("\n".join(lines)), OLS, target, **spec).info.features


def shuffled(i):
    return i * 37 % 127


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, lambda i: i) for name in ["PassengerId", "customer_id", "Order No", "No", "#", "Obs", "userid"]),
        ("EmployeeNumber", lambda i: i * 7 // 5),
        ("Kundennummer", shuffled),
        ("PID", lambda i: 526301100 + 7919 * i),
        ("ID_client", lambda i: i // 4),
        ("InvoiceNo", lambda i: 536365 + i // 3),
        ("order_id", lambda i: f"A-{i // 2 % 55}"),
        ("Ticket", lambda i: f"PC {17000 + i}" if i % 4 == 0 else 31000 + 17 * i),
        ("stock", lambda i: f"{85000 + i}A" if i % 9 == 0 else 22000 + 3 * i),
        ("Cabin", lambda i: f"C{i}" if i % 9 == 0 else ""),
        ("boat", lambda i: "" if i % 4 else "B" if i % 20 == 0 else i % 7),
    ],
)
def test_an_identifier_is_no_default_feature(name, cell):
    assert features({name: cell}) == ["fare"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, lambda i: i) for name in ["x", "time", "dose", "Week No", "day_number", "acid"]),
        ("year", lambda i: 1900 + i),
        ("humid", shuffled),
        ("paid", lambda i: 20000 + 311 * i),
        ("price_index", lambda i: 100 + i),
        ("number", lambda i: i % 9),
        ("cell number", lambda i: i * i),
        ("No. of rooms", lambda i: i % 6),
        ("NO", lambda i: i * 0.37),
        ("store_id", lambda i: f"S{i % 24}"),
        ("season_id", lambda i: i % 4),
    ],
)
def test_a_measurement_or_a_group_with_such_a_name_or_such_values_is_a_feature(name, cell):
    assert features({name: cell}) == ["fare", name]


def test_an_identifier_can_be_asked_for():
    assert features({"customer_id": lambda i: i}, features=["customer_id"]) == ["customer_id"]


@pytest.mark.parametrize("odd", ["about {}", "<{}", "{} K"])
def test_a_measurement_with_words_in_it_is_not_taken_for_codes(odd):
    with pytest.raises(InvalidInput, match="'size' holds numbers"):
        features({"size": lambda i: odd.format(i) if i % 10 == 0 else 3 * i})


@pytest.mark.parametrize(
    ("derived", "expected"),
    [
        ({"t": "y / area"}, ["fare", "area"]),
        ({"t": "log(100 * y / area^2)"}, ["fare", "area"]),
        ({"rate": "y / area", "big": "area > 9", "t": "sqrt(rate)"}, ["fare", "area", "big"]),
        ({"t": "y / (y + area)"}, ["fare", "area"]),
        ({"t": "y * area"}, ["fare"]),
        ({"t": "100 / area"}, ["fare", "y"]),
        ({"square": "area * area", "t": "square / area"}, ["fare", "y"]),
    ],
)
def test_a_ratio_keeps_its_denominator_and_nothing_that_gives_it_away(derived, expected):
    assert features({"area": lambda i: 2 + i % 17}, "t", derived=derived) == expected
