"""View helpers: rendering a task's page, pagination, search and redirects."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from blindrun.access.permissions import is_organiser
from blindrun.models import Task

ROWS_PER_PAGE = 50
MAX_QUERY_LENGTH = 254


def render_task_page(request: HttpRequest, task: Task, template: str, **context: Any) -> HttpResponse:
    """Render `template`, which extends task_base.html. Passing `organiser` saves the query that determines it."""
    if "organiser" not in context:
        context["organiser"] = is_organiser(request.user, task)
    return render(request, template, {"task": task, "pages": task.pages.only("title", "task"), **context})


def render_organiser_page(request: HttpRequest, task: Task, template: str, *, tab: str, **context: Any) -> HttpResponse:
    """Render `template`, which extends organiser/base.html, with `tab` selected in its navigation."""
    return render_task_page(request, task, template, organiser=True, tab=tab, **context)


def paginate(request: HttpRequest, rows: Any, *, size: int = ROWS_PER_PAGE) -> Page[Any]:
    """Return the page of `rows` that the query parameter `page` selects."""
    return Paginator(rows, size).get_page(request.GET.get("page"))


def get_search_query(request: HttpRequest) -> str:
    """Return the query parameter `q`, truncated and without the NUL characters that PostgreSQL rejects."""
    return request.GET.get("q", "").replace("\0", "").strip()[:MAX_QUERY_LENGTH]


def redirect_with_message(request: HttpRequest, message: str, to: Any, *args: object) -> HttpResponse:
    """Return `redirect(to, *args)`, and show `message` there as a success."""
    messages.success(request, message)
    return redirect(to, *args)


def redirect_back(request: HttpRequest, fallback: str, *args: object) -> HttpResponse:
    """Redirect to the referring page, to keep its filters and page number, or else to the route `fallback`."""
    referrer = request.headers.get("Referer", "")
    if url_has_allowed_host_and_scheme(referrer, {request.get_host()}, require_https=request.is_secure()):
        return HttpResponseRedirect(referrer)
    return redirect(fallback, *args)
