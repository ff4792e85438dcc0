"""What a method asks of the steps."""

from typing import NamedTuple


class Encoding(NamedTuple):
    """The columns that a method wants."""

    degree: int = 1
    all_levels: bool = False  # an indicator for every level, not a baseline, so that renaming levels changes nothing
    centred: bool = False  # powers of x − c span the same fits as powers of x, and are far better conditioned
    intercept: bool = True  # without one, a baseline level would be held at 0
    raw: bool = False  # gaps stay NaN and every level has a column, for a method that builds its own basis
