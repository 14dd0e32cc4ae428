"""The value of a number, however it is written."""

import re
from decimal import Context, Decimal
from functools import lru_cache

_EXACT = Context(prec=200)
_QUOTIENT = Context(prec=15)
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "quadrillion": 15}
_SCALES |= {"quintillion": 18, "sextillion": 21, "k": 3, "bn": 9}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())} | {
    word: 10 * n
    for n, word in enumerate(
        ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2
    )
}
_SCALE = "|".join(word for word in _SCALES if word != "k")
_GLYPHS = str.maketrans(
    dict(zip("\u2212\u2013\u2010\u2011\uff0d⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺\u2044", "-----0123456789-+/", strict=True))
    | dict.fromkeys("\u00a0\u2009\u202f", " ")
    | {"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⅓": " 1/3", "⅔": " 2/3"}
)
_FRAC = re.compile(r"\\[dt]?frac\s*(?:\{\s*(-?[\d.,]+)\s*\}|(\d))\s*(?:\{\s*([\d.,]+)\s*\}|(\d))")
_ABBREVIATED = {"K": "thousand", "M": "million", "B": "billion", "T": "trillion"}
_MONEY = re.compile(r"(\$[\d.,]{1,20})([KMBT])\b")
_POWER_OF_TEN = r"10\s?\^\s?[{(]?\s?(?P<%s>[-+]?\d{1,3})(?!\d)(?:\s?[})])?"
_DIGITS = r"(?:\d{1,3}(?:,\d{2}){0,9}(?:,\d{3}){1,20}(?!\d)|\d{1,3}(?: \d{3}){1,20}(?![\d/])|\d{1,100}+)"
NUMBER = re.compile(
    r"(?=[-$€£¥₹.\d])(?P<minus>(?<![\w)])(?<![\d)] )-[$€£¥₹]?|[$€£¥₹]-)?(?<![\d.^])(?:"
    + _POWER_OF_TEN % "power"
    + r"|(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    + rf"(?P<digits>{_DIGITS}(?:\.\d{{1,100}}+)?|(?<![A-Za-z])\.\d{{1,100}}+)(?!\d)"
    + r"(?: ?/ ?(?P<under>\d{1,30}(?:\.\d{1,30})?)(?!\d))?"
    + r"(?:[eE](?P<e>[-+]?\d{1,3})(?!\d)|\s{0,2}[x×*·]\s{0,2}"
    + _POWER_OF_TEN % "times"
    + rf")?)(?P<scale>k\b|(?: ?(?i:{_SCALE})\b){{1,3}})?"
)
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
SPELT = re.compile(
    rf"(?P<minus>minus |negative )?(?:{_WORD}|a(?= (?:{_SCALE})))\b"
    rf"(?:(?:[ -]|(?<=[dn]) and )(?:{_WORD}|{_SCALE})\b){{0,20}}+"
    r"(?![ -](?:of|half|third|quarter|fourth)s?\b)",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """Plain text with its signs, separators, fractions and powers in the forms that `NUMBER` reads."""
    if "$" in text:  # Elsewhere these letters are units.
        text = _MONEY.sub(lambda money: f"{money[1]} {_ABBREVIATED[money[2]]}", text)
    if not text.isascii():
        text = re.sub("[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text).translate(_GLYPHS)
    if "\\" in text or "{" in text:
        text = re.sub(r"\{,\}|(?<=\d)\\,(?=\d)", ",", text).replace("\\,", " ").replace("~", " ")
        text = re.sub(r"\\(?:times|cdot)", "×", re.sub(r"\\([$%])", r"\1", text))
        text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
        text = _FRAC.sub(lambda m: f"{m[1] or m[2]}/{m[3] or m[4]}".replace(",", ""), text)
    return text


def value(number: re.Match[str]) -> Decimal | None:
    """Of a match of `NUMBER` or `SPELT`. A fraction over zero has none."""
    if number.re is SPELT:
        if (amount := _spelt(number[0])) is None:
            return None
    else:
        _, power, whole, digits, under, e, times, scale = number.groups()
        amount = Decimal(digits.replace(",", "").replace(" ", "") if digits else 1)
        if under:
            if not Decimal(under):
                return None
            amount = _EXACT.add(_QUOTIENT.divide(amount, Decimal(under)), int(whole or 0))
        exponent = int(power or e or times or 0) + sum(
            _SCALES[word] for word in (scale or "").lower().split()
        )
        amount = amount.scaleb(exponent, _EXACT)
    return _EXACT.minus(amount) if number["minus"] else amount


def _spelt(words: str) -> Decimal | None:
    total = group = 0
    for word in re.findall("[a-z]+", words.lower()):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * 10 ** _SCALES[word], 0
        elif word in _WORDS and group % 10:  # "one two" is no number.
            return None
        else:
            group += _WORDS.get(word, 0)
    return Decimal(total + group)


def spelling(amount: Decimal) -> str:
    amount = _EXACT.plus(amount.normalize(_EXACT))
    return f"{amount:f}" if abs(amount.adjusted()) < 90 else f"{amount:e}"


@lru_cache(maxsize=4096)
def whole_value(text: str) -> Decimal | None:
    """The value of a text that is one number and nothing else."""
    number = NUMBER.fullmatch(tidy(text[:300]).strip()) if len(text) <= 300 else None
    return number and value(number)


def close(a: Decimal, b: Decimal) -> bool:
    """Equal to six significant digits and four decimal places, so 0.333333 is a third and 0.33 is not."""
    return abs(_EXACT.subtract(a, b)) <= min(Decimal("5e-5"), Decimal("2e-6") * max(abs(a), abs(b)))
