"""The ways in which English speakers read out numbers and symbols. A reading is a string of words."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, product

MOST_READINGS = 12

_SMALL = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_POWERS = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_MOST_DIGITS = 15
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth", "nine": "ninth"}
_ORDINALS |= {"twelve": "twelfth"} | {ten: ten[:-1] + "ieth" for ten in _TENS}
_CURRENCIES = {"$": ("dollar", "cents"), "£": ("pound", "pence"), "€": ("euro", "cents"), "¥": ("yen", "sen")}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SYMBOLS = {
    "&": ["and"], "%": ["percent"], "+": ["plus"], "=": ["equals", "is"], "@": ["at"], "°": ["degrees", "degree"],
    "#": ["number", "hash tag", "pound", "hash"], "¢": ["cents"], "₹": ["rupees"],
    "½": ["and a half", "a half", "half"], "¼": ["and a quarter", "a quarter"],
    "¾": ["and three quarters", "three quarters"], "²": ["squared"], "³": ["cubed"],
    ".": ["", "dot"], "/": ["", "slash"], "_": ["", "underscore"],
} | {sign: [unit + "s", unit] for sign, (unit, _) in _CURRENCIES.items()}  # fmt: skip
_UNITS = {
    "km": "kilometers", "m": "meters", "cm": "centimeters", "mm": "millimeters", "kg": "kilograms", "g": "grams",
    "mg": "milligrams", "ml": "milliliters", "lb": "pounds", "lbs": "pounds", "oz": "ounces", "ft": "feet",
    "mph": "miles per hour", "hz": "hertz", "ms": "milliseconds", "am": "a. m.", "pm": "p. m.", "x": "times",
}  # fmt: skip
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_TELEPHONE = re.compile(r"(\d+-)*\d{3}-\d{3,4}", re.ASCII)
_PIECE = re.compile(
    rf"(?P<currency>[$£€¥])(?P<amount>{_NUMBER})(?P<scale>bn|[kmb])?(?![a-z])"
    r"|(?P<hour>[0-2]?\d)(?::|\.(?=\d\d[ap]\.?m))(?P<minute>[0-5]\d)(?!\d)"
    r"|(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d\d(?:\d\d)?)(?!\d)"
    r"|(?P<above>\d+)/(?P<below>\d+)"
    rf"|(?P<number>{_NUMBER})(?:(?P<ordinal>st|nd|rd|th)|(?P<plural>'?s)|(?P<unit>{'|'.join(_UNITS)}))?(?![a-z])"
    rf"|(?P<bare>{_NUMBER})|(?P<range>(?<=\d)[-:](?=[$£€¥]?\d))|(?P<word>[a-z]+(?:'[a-z]+)*)|.",
    re.ASCII,
)


def _joined(*choices: Sequence[str]) -> list[str]:
    """One of each in turn. The likeliest come first, and only so many are kept."""
    readings = [""]
    for options in choices:
        pairs = sorted(product(range(len(readings)), range(len(options))), key=sum)
        readings = _distinct(f"{readings[a]} {options[b]}".strip() for a, b in pairs)
    return readings


def _distinct(readings: Iterable[str]) -> list[str]:
    return list(islice(dict.fromkeys(readings), MOST_READINGS))


def _cardinal(number: int, link: str = "") -> str:
    """`link` comes before the tens and units, as `and` does in Britain."""
    for name, power in _POWERS.items():
        if number >= power:
            count, rest = divmod(number, power)
            after = f" {link * (rest < 100)}{_cardinal(rest, link)}" if rest else ""
            return f"{_cardinal(count, link)} {name}{after}"
    tens, units = divmod(number, 10)
    return _SMALL[number] if number < 20 else _TENS[tens - 2] + f" {_SMALL[units]}" * bool(units)


def _digits(digits: str) -> list[str]:
    named = " ".join(_SMALL[int(digit)] for digit in digits)
    return _distinct([named, named.replace("zero", "oh")])


def _pair(number: int, if_none: str) -> str:
    """The last two digits of a year or a time."""
    return if_none if not number else "oh " * (number < 10) + _cardinal(number)


def _whole(text: str, by_digit: bool = True) -> list[str]:
    digits = text.replace(",", "")
    if len(digits) > _MOST_DIGITS or (digits[0] == "0" and len(digits) > 1):
        return _digits(digits)
    number = int(digits)
    readings = [_cardinal(number), _cardinal(number, "and ")]
    readings += ["a" + each.removeprefix("one") for each in readings if each.startswith("one ")]
    if len(digits) in (3, 4) and number % 1000:
        in_pairs = f"{_cardinal(number // 100)} {_pair(number % 100, 'hundred')}"
        readings.insert(0 if 1100 <= number < 2100 and "," not in text else len(readings), in_pairs)
    return _distinct(readings + _digits(digits) * (by_digit and "," not in text))


def _number(text: str, by_digit: bool = True) -> list[str]:
    whole, _, decimals = text.partition(".")
    if not decimals:
        return _whole(whole, by_digit)
    before = [*_whole(whole)[:3], *[""] * (whole == "0")]
    return _joined(before, ["point"], [*_digits(decimals), *_whole(decimals)[:1] * (len(decimals) == 2)])


def _ordinal(reading: str) -> str:
    *before, last = reading.split()
    return " ".join([*before, _ORDINALS.get(last, last + "th")])


def _plural(reading: str) -> str:
    return reading[:-1] + "ies" if reading.endswith("y") else reading + ("es" if reading.endswith("x") else "s")


def _money(sign: str, amount: str, scale: str | None) -> list[str]:
    """The unit may be missing, since in `$5 million` it is said after the next word."""
    (unit, hundredths), (whole, _, cents) = _CURRENCIES[sign], amount.partition(".")
    units = [unit, unit + "s", ""] if amount == "1" or sign == "¥" else [unit + "s", "", unit]
    if scale or len(cents) != 2:
        return _joined(_number(amount, by_digit=False), [_SCALES.get(scale or "", "")], units)
    if not int(cents):
        return _money(sign, whole, None)
    small, large = _cardinal(int(cents)), _whole(whole)[:2]
    if whole == "0":
        return [f"{small} {hundredths}"]
    full = _joined(large, [unit + "s" * (whole != "1")], [f"and {small} {hundredths}", small, f"{small} {hundredths}"])
    return _distinct(
        [*_joined(large, [_pair(int(cents), "")]), *full, *_joined(_number(amount, by_digit=False), units[:1])]
    )


def _time(hour: int, minute: int) -> list[str]:
    hours = _distinct(map(_cardinal, (hour, hour % 12 or 12)))
    if not minute:
        return _joined(hours, ["o'clock", "", "hundred"])
    past = {15: "quarter", 30: "half"}.get(minute, _cardinal(minute))
    return [*_joined(hours, [_pair(minute, "")]), f"{past} past {hours[-1]}"]


def _fraction(above: str, below: str) -> list[str]:
    top, bottom = _whole(above)[0], _whole(below)[0]
    names = {"2": ["half"], "4": ["quarter", "fourth"]}.get(below, [_ordinal(bottom)])
    parts = _joined([top, "a"], names) if above == "1" else _joined([top], list(map(_plural, names)))
    return [*parts, *_joined([top], ["", "over", "out of"], [bottom])]


def _date(first: int, second: int, year: str) -> list[str]:
    """The month may be either of the first two numbers."""
    days = [f"{_cardinal(first)} {_cardinal(second)}"]
    for month, day in ((first, second), (second, first)):
        if 1 <= month <= len(_MONTHS):
            name, nth = _MONTHS[month - 1], _ordinal(_cardinal(day))
            days += [f"{name} {nth}", f"the {nth} of {name}"]
    return _joined(days, _whole(year)[:2])


def _piece(found: re.Match[str]) -> list[str]:
    if found["currency"]:
        return _money(found["currency"], found["amount"], found["scale"])
    if found["hour"]:
        return _time(int(found["hour"]), int(found["minute"]))
    if found["year"]:
        return _date(int(found["month"]), int(found["day"]), found["year"])
    if found["above"]:
        return _fraction(found["above"], found["below"])
    if number := found["number"] or found["bare"]:
        if found["ordinal"] or found["plural"]:
            return list(map(_ordinal if found["ordinal"] else _plural, _number(number, by_digit=False)))
        if unit := found["unit"]:
            return _joined(_number(number, by_digit=False), [_UNITS[unit], unit])
        return _number(number)
    if found["range"]:
        return ["to", ""]
    return [found["word"]] if found["word"] else _SYMBOLS.get(found[0], [""])


def readings(token: str) -> list[str]:
    """The usual ways to say a token of lower-case letters, digits and symbols, the likeliest first."""
    by_digit = _digits(token.replace("-", "")) if _TELEPHONE.fullmatch(token) else []
    return list(filter(None, [*by_digit, *_joined(*map(_piece, _PIECE.finditer(token)))]))


def unit_after(token: str, following: str) -> str:
    """The currency that is said after the next word, as in `$5 million`; or nothing."""
    return _CURRENCIES[token[0]][0] + "s" if token[0] in _CURRENCIES and following in _POWERS else ""


def is_symbol(character: str) -> bool:
    return character in _SYMBOLS
