"""Template tags and filters for buttons, times, numbers and Markdown."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import quote

from django import forms, template
from django.conf import settings
from django.template.defaulttags import CsrfTokenNode
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from blindrun.access.visibility import get_phase_disclosure
from blindrun.core.formatting import format_number
from blindrun.core.licences import get_licence_url
from blindrun.markdown import render_markdown
from blindrun.models import LegalPage, Phase, Task
from blindrun.models.form_requests import FORM_TOKEN_FIELD
from blindrun.services.usage.storage import format_megabytes
from blindrun.services.usage.worker_time import format_hours
from blindrun_tasks.sources.generic.bias_page import fold_keyword_list

register = template.Library()
register.filter("megabytes", format_megabytes)
register.filter("licence_url", get_licence_url)
register.filter("hours", format_hours)
register.filter("fold_keywords", fold_keyword_list)  # release 0.1.0 wrote the list unfolded


@register.simple_tag
def site_name() -> str:
    return str(settings.SITE_NAME)


@register.simple_tag
def site_url() -> str:
    return str(settings.SITE_URL)


@register.simple_tag(takes_context=True)
def return_query(context: template.Context) -> str:
    """Return the query string with which signing in or up returns to this task's page, or to the one requested."""
    request = context.get("request")
    path = request and (request.path if context.get("task") else request.GET.get("next"))
    return f"?next={quote(path)}" if path else ""


@register.simple_tag(takes_context=True, name="csrf_token")
def render_form_tokens(context: template.Context) -> SafeString:
    """Replace Django's tag, and add the random token by which `http.idempotency` recognises a repeated POST."""
    csrf_input = CsrfTokenNode().render(context)
    return format_html('{}<input type="hidden" name="{}" value="{}">', csrf_input, FORM_TOKEN_FIELD, uuid.uuid4())


@register.inclusion_tag("partials/post_button.html")
def post_button(route: str, *args: object, label: str, subject: object = "", css_class: str = "") -> dict[str, object]:
    """Render a form with one button, which posts to the URL named `route` with the arguments `args`.

    `subject` is added to the accessible name.
    """
    url = reverse(route, args=args)
    return {"url": url, "label": label, "subject": subject, "css_class": css_class}


@register.filter
def local_time(time: datetime) -> SafeString:
    """Return a <time> element in UTC, which site.js converts to the browser's time zone."""
    return format_html('<time datetime="{}">{} UTC</time>', time.isoformat(), f"{time.astimezone(UTC):%Y-%m-%d %H:%M}")


@register.filter
def phase_time(time: datetime, phase: Phase) -> str:
    return phase.format_time(time)


@register.filter
def phase_status(phase: Phase) -> str:
    now = timezone.now()
    if phase.is_open(now):
        return "open"
    return "upcoming" if phase.opens_at and now < phase.opens_at else "closed"


@register.filter
def disclosure_level(phase: Phase) -> str:
    return get_phase_disclosure(phase).level


@register.filter
def without_heading(text: str, title: str) -> str:
    """Return the Markdown `text` without its first line, if that is a heading that repeats `title`."""
    first_line, _, remainder = text.partition("\n")
    return remainder if first_line.casefold().split() == ["#", *title.casefold().split()] else text


@register.filter
def markdown(text: str, task: Task) -> SafeString:
    """Render `text` with the figures of `task`."""
    figure_urls = {path: reverse("task_figure", args=[task.slug, digest]) for path, digest in task.figures.items()}
    return mark_safe(render_markdown(text, figure_urls))


@register.filter
def get_item(mapping: Mapping[object, object] | None, key: object) -> object:
    """Return `mapping[key]`, or None if `mapping` is undefined in the template or lacks `key`."""
    return mapping.get(key) if mapping else None


@register.filter
def site_markdown(text: str) -> SafeString:
    """Render `text`, which belongs to no task and so has no figures."""
    return mark_safe(render_markdown(text, {}))


@register.inclusion_tag("partials/legal_pages.html")
def legal_pages() -> dict[str, object]:
    """Render the privacy notice and the imprint, as far as the admin has written them."""
    return {"legal_pages": LegalPage.objects.exclude(body="").order_by("-name")}


@register.filter
def registry_host(repository: str) -> str:
    return repository.partition("/")[0]


@register.filter
def fixed_point(number: float | None, decimals: int) -> str:
    return format_number(number, decimals) if isinstance(number, int | float) else "–"


@register.filter
def restyle_account_form(form: forms.BaseForm) -> forms.BaseForm:
    """Return allauth's `form` with its labels in sentence case, and without the placeholders that repeat them."""
    for field in form:
        field.label = str(field.label).capitalize()
        field.field.widget.attrs.pop("placeholder", None)
    return form
