"""The currencies and units that may stand beside a number."""

# What each sign can stand for. A bare $ or ¥ does not say whose it is.
_CURRENCIES = {
    "$": {"USD", "CAD", "AUD", "NZD"},
    "US$": {"USD"},
    "C$": {"CAD"},
    "CA$": {"CAD"},
    "A$": {"AUD"},
    "AU$": {"AUD"},
    "NZ$": {"NZD"},
    "€": {"EUR"},
    "£": {"GBP"},
    "¥": {"JPY", "CNY"},
    "₹": {"INR"},
}


def same_unit(one: str, other: str) -> bool:
    """Whether two spellings can mean one unit, as € and EUR do. Letter case counts: mW is not MW."""
    return bool(_CURRENCIES.get(one, {one}) & _CURRENCIES.get(other, {other}))
