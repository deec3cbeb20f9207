"""The site's privacy notice and imprint."""

from blindrun.access.permissions import is_admin, require_permission
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import LegalPage, User
from blindrun.models.legal import MAX_LEGAL_PAGE_CHARACTERS


def get_legal_page(name: str) -> LegalPage:
    """Return the page `name`, whose body is empty until an admin sets it. Raise NotFoundError for an unknown name."""
    if name not in LegalPage.Name.values:
        raise NotFoundError
    return LegalPage.objects.filter(name=name).first() or LegalPage(name=name)


def set_legal_page(user: User, name: str, *, body: str) -> LegalPage:
    require_permission(user, is_admin)
    page, body = get_legal_page(name), sanitise_for_database(body.strip())
    if page.body != body:
        page.body = body
        if len(body) > MAX_LEGAL_PAGE_CHARACTERS:
            raise RuleViolationError(
                f"Invalid value for `body`: expected at most {MAX_LEGAL_PAGE_CHARACTERS:,} characters; "
                f"got {len(body):,}."
            )
        page.save()
    return page
