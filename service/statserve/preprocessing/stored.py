"""What the paths' stored arrays are declared and checked with."""

from statserve.numerics.arrays import Floats as Stored
from statserve.values import require

__all__ = ["Stored", "require"]
