"""What words mean in users' files, whichever reader meets them. It loads no pandas."""

import re

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "null", "<na>", "nat"})
PLINK_MISSING = -9
UNKNOWN, MALE, FEMALE = range(3)  # as PLINK codes them
SEXES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}


def is_missing(word: str) -> bool:
    return word.lower() in MISSING_WORDS


def simplified(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def phenotype_names(count: int) -> list[str]:
    """For columns that have no heading."""
    return [f"phenotype{number if number > 1 else ''}" for number in range(1, count + 1)]
