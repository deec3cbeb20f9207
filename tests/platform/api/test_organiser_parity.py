"""Every service that an organiser page calls has an API operation."""

import ast
import inspect
import pkgutil
import textwrap
from importlib import import_module

from blindrun.api import api
from blindrun.services.tasks import content, preparation
from blindrun.web.organiser import content as content_pages
from tests.platform.services.test_permissions import find_organiser_services

# Intermediate steps of uploads, which the API takes in one request.
BROWSER_STEPS = {"start_preparation", "apply_truth_preview"}


def list_modules(*package_names):
    packages = map(import_module, package_names)
    return [
        import_module(info.name)
        for package in packages
        for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]


def list_referenced_functions(function):
    """Return the project's functions that the source of `function` names, directly or as a module's attribute."""
    namespace, objects = function.__globals__, []
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Name):
            objects.append(namespace.get(node.id))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            module = namespace.get(node.value.id)
            objects.append(getattr(module, node.attr, None) if inspect.ismodule(module) else None)
    functions = (inspect.unwrap(value) for value in objects if inspect.isfunction(value))
    return {value for value in functions if value.__module__.startswith("blindrun.")}


def find_reachable_functions(roots, can_follow):
    reached, pending = set(), [inspect.unwrap(root) for root in roots]
    while pending:
        if (function := pending.pop()) not in reached:
            reached.add(function)
            pending += list_referenced_functions(function) if can_follow(function) else []
    return reached


def list_api_operations():
    return [
        operation.view_func
        for _, router in api._routers
        for path_view in router.path_operations.values()
        for operation in path_view.operations
    ]


def find_page_services():
    modules = list_modules("blindrun.web.organiser", "blindrun.web.results")
    views = [
        function
        for module in modules
        for _, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    ]
    functions = find_reachable_functions(views, lambda function: function.__module__.startswith("blindrun.web."))
    return functions & set(map(inspect.unwrap, find_organiser_services()))


def find_api_services(operations):
    """Return what `operations` call. A service's own calls do not count, since they are no action of their own."""
    adapters = ("blindrun.api.", "blindrun.services.tasks.settings")
    return find_reachable_functions(operations, lambda function: function.__module__.startswith(adapters))


def test_every_service_of_an_organiser_page_has_an_api_operation():
    missing = find_page_services() - find_api_services(list_api_operations())

    assert sorted(function.__name__ for function in missing if function.__name__ not in BROWSER_STEPS) == []


def test_service_without_operation_is_detected():
    operations = [view for view in list_api_operations() if view.__name__ != "post_announcement"]

    missing = find_page_services() - find_api_services(operations)

    assert {inspect.unwrap(content.post_announcement), preparation.start_preparation} <= missing
    assert inspect.unwrap(content.save_page) in list_referenced_functions(inspect.unwrap(content_pages.edit_page))
