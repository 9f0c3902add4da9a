"""What words mean in users' files, whichever reader meets them. It loads no pandas."""

import re
from decimal import Decimal

from zgeno.errors import InputError

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "null", "<na>", "nat"})
PLINK_MISSING = -9
UNKNOWN, MALE, FEMALE = range(3)  # as PLINK codes them
SEXES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def basepairs(text: object, what: str) -> int:
    """A whole number, which may be written as 2,500,000 or 2.5Mb."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d{0,20})?) *([kmg]?)(?:bp?)?", str(text).strip().lower().replace(",", ""))
    if not found or (number := Decimal(found[1]) * _UNITS[found[2]]) % 1:
        raise InputError(f"{what} is {str(text)!r}, but must be a whole number such as 10000, 10,000 or 10kb.")
    return int(number)


# Headings, once `simplified`, of a column that names its rows.
_KEY = re.compile(r"[fi]?id|eid|rsid|(sample|subject|individual|participant|variant|snp|marker)s?(id|name)?|chr(om)?")


def is_missing(word: str) -> bool:
    return word.lower() in MISSING_WORDS


def simplified(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def is_key_heading(heading: str) -> bool:
    return bool(_KEY.fullmatch(simplified(heading)))


def phenotype_names(count: int) -> list[str]:
    """For columns that have no heading."""
    return [f"phenotype{number if number > 1 else ''}" for number in range(1, count + 1)]
