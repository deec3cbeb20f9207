"""No source file or template branches on a task kind's name. It reads a property of the declaration instead."""

import ast
import re
from pathlib import Path

import pytest

from blindrun_tasks.kinds import KINDS

REPOSITORY = Path(__file__).parents[3]
PACKAGES = ("tasks/blindrun_tasks", "platform/blindrun", "runners/blindrun_runners", "baselines/blindrun_baselines")
REGISTRY = "tasks/blindrun_tasks/declarations/kinds.py"
TEMPLATE_TAG = re.compile(r"{%.*?%}|{{.*?}}", re.DOTALL)


def find_python_comparisons(source, names):
    """Return the numbers of the lines of `source` that branch on one of `names`, or that list several of them.

    The names are also those of sources and options, so a comparison counts only if it mentions a kind.
    """
    tree = ast.parse(source)
    constants = {"DEFAULT_KIND"}

    def is_name(node):
        if isinstance(node, ast.Name):
            return node.id in constants
        return isinstance(node, ast.Constant) and node.value in names

    def has_name(node):
        return is_name(node) or any(map(is_name, getattr(node, "elts", ())))

    def mentions_kind(node):
        return "kind" in ast.unparse(node).lower()

    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and has_name(node.value):
            constants.update(map(ast.unparse, getattr(node, "targets", None) or [node.target]))

    def is_violation(node):
        match node:
            case ast.Compare():
                return any(map(has_name, [node.left, *node.comparators])) and mentions_kind(node)
            case ast.Match():
                patterns = (child for case in node.cases for child in ast.walk(case.pattern))
                return any(map(is_name, patterns)) and mentions_kind(node.subject)
            case ast.Subscript():
                return is_name(node.slice) and mentions_kind(node.value)
            case ast.keyword(arg=str(lookup)):
                return "__kind" in lookup and has_name(node.value)
            case ast.Tuple(elts=elements) | ast.List(elts=elements) | ast.Set(elts=elements) | ast.Dict(keys=elements):
                return sum(map(is_name, elements)) > 1
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                # A table or list of kinds with a single entry.
                elements = getattr(node.value, "keys", None) or getattr(node.value, "elts", ())
                return any(map(is_name, elements)) and mentions_kind(target)
        return False

    return sorted({node.lineno for node in ast.walk(tree) if is_violation(node)})


def find_template_comparisons(source, names):
    """Return the numbers of the lines of `source` with a template tag that mentions a kind and one of `names`."""
    literal = re.compile(rf"""["']({"|".join(names)})["']""")
    tags = (tag for tag in TEMPLATE_TAG.finditer(source) if "kind" in tag[0] and literal.search(tag[0]))
    return [source.count("\n", 0, tag.start()) + 1 for tag in tags]


@pytest.mark.parametrize(
    ("pattern", "find_comparisons"), [("*.py", find_python_comparisons), ("*.html", find_template_comparisons)]
)
def test_no_file_compares_a_kind_name(pattern, find_comparisons):
    paths = [path for package in PACKAGES for path in (REPOSITORY / package).rglob(pattern)]
    assert len(paths) > 20
    violations = []
    for path in paths:
        relative_path = path.relative_to(REPOSITORY).as_posix()
        names = [name for name in KINDS if not relative_path.startswith(f"tasks/blindrun_tasks/kinds/{name}")]
        source = path.read_text(encoding="utf-8")
        if relative_path != REGISTRY and "migrations" not in path.parts:
            violations += [f"{relative_path}:{line_number}" for line_number in find_comparisons(source, names)]
    assert violations == []


@pytest.mark.parametrize(
    "source",
    [
        'spec.kind == "bias"',
        'kind not in (*supported, "evaluator")',
        '"profiling" in system.kinds',
        'NAME = "bias"\nspec.kind != NAME',
        "spec.kind == DEFAULT_KIND",
        'match spec.kind:\n    case "network": pass',
        'KINDS["bias"]',
        'Task.objects.filter(spec_data__kind="bias")',
        'frozenset({"classification", "bias"})',
        'REVISION_BY_KIND = {"bias": 1}',
        'kinds = ("network",)',
    ],
)
def test_python_comparison_is_detected(source):
    assert find_python_comparisons(source, list(KINDS))


@pytest.mark.parametrize("source", ['source == "bias"', 'parse_spec({"kind": "bias"})', 'run.kind == "smoke"'])
def test_other_use_of_a_name_is_allowed(source):
    assert find_python_comparisons(source, list(KINDS)) == []


def test_template_comparison_is_detected():
    source = '{% if run.kind == "smoke" %}{% endif %}\n{% if task.spec.kind == "bias" %}{% endif %}'
    assert find_template_comparisons(source, list(KINDS)) == [2]
