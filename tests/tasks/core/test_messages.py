import ast
import copy
import pickle
import re
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import blindrun_tasks
from blindrun_tasks.core.messages import Message, OptionRef, join_messages, render_message
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.sources.catalogue import Options

LABELS = {"split": "“Split column”", "test": "“Test file”"}
PACKAGE = Path(blindrun_tasks.__file__).parent
CLI_ONLY_OPTIONS = {"download", "url", "track"}


def test_message_text_has_flags_and_formatted_values():
    error = InputError(t"{1234:,} rows of {'a'!r}: check {OptionRef('split')} and {OptionRef('url')}.")
    assert str(error) == "1,234 rows of 'a': check --split and --url."
    assert render_message(str(error), LABELS) == "1,234 rows of 'a': check “Split column” and --url."


@given(st.lists(st.sampled_from(["--split", "--test", "{OptionRef('split')}", " "]) | st.text()).map("".join))
def test_user_text_that_resembles_flag_is_unchanged(text):
    assert render_message(Message(t"{text} {OptionRef('test')}"), LABELS) == f"{text} “Test file”"
    assert render_message(text, LABELS) == text


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_option_references_survive_nesting_and_copying(duplicate):
    cause = InputError(t"Give {join_messages(' or ', [OptionRef('split'), OptionRef('test')])}.")
    error = duplicate(PredictionError(str(InputError(t"Track a: {cause}"))))
    assert render_message(str(error), LABELS) == "Track a: Give “Split column” or “Test file”."


def walk_package():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            yield f"{path.relative_to(PACKAGE)}:{getattr(node, 'lineno', 0)}", node


def is_option_ref(node):
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "OptionRef"


def test_every_option_ref_names_existing_option():
    calls = [node for _, node in walk_package() if is_option_ref(node)]
    names = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    assert names - {option.metadata["flag"].removeprefix("--") for option in fields(Options)} == CLI_ONLY_OPTIONS


def test_no_message_has_literal_flag_or_option_ref_in_f_string():
    nodes = list(walk_package())
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    literal_flags = [
        location
        for location, node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        # Neither a flag's declaration nor a command line in backticks is a reference.
        if " " in node.value and "`" not in node.value and re.search(r"(?<![\w-])--[a-z]", node.value)
    ]
    assert literal_flags == []
    assert [
        location for location, node in nodes if isinstance(node, ast.FormattedValue) and is_option_ref(node.value)
    ] == []
