"""Validation of SPDX licence expressions, and links to the licences' texts."""

import re
from contextlib import suppress

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from blindrun.core.errors import RuleViolationError

MAX_LICENCE_CHARACTERS = 200
CUSTOM_LICENCE_PREFIX = "LicenseRef-"


def clean_licence(licence: str, *, field: str = "licence") -> str:
    """Return the SPDX expression `licence` in canonical form. Raise RuleViolationError for `field` if it is invalid."""
    with suppress(InvalidLicenseExpression):
        if len(licence) <= MAX_LICENCE_CHARACTERS:
            return str(canonicalize_license_expression(licence.strip()))
    raise RuleViolationError(
        f"Invalid value for `{field}`: expected an SPDX identifier or expression, such as MIT, Apache-2.0, "
        f"CC-BY-NC-4.0 or LicenseRef-Own; got “{licence[:60]}”."
    )


def get_licence_url(licence: str) -> str:
    """Return the URL of the text of `licence`, or "" unless it is a single identifier from the SPDX list."""
    is_listed = re.fullmatch(r"[-.\w]+", licence) and not licence.startswith(CUSTOM_LICENCE_PREFIX)
    return f"https://spdx.org/licenses/{licence}.html" if is_listed else ""
