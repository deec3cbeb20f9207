"""The exceptions for invalid input files and options."""

from string.templatelib import Template

from blindrun_tasks.core.messages import Message


class InputError(Exception):
    """A file or option that cannot be used. The message is for the person who supplied it, and says what to do.

    A message that names an option is a template string with an `OptionRef`.
    """

    def __init__(self, message: str | Template) -> None:
        super().__init__(Message(message) if isinstance(message, Template) else message)


class PredictionError(InputError):
    """Predictions that cannot be scored. The message may quote ids and labels, so it is as secret as the split."""


class EvaluatorError(InputError):
    """The organiser's evaluator failed, or its output does not match what task.yaml declares."""


class HeaderError(InputError):
    """A table's header is missing, lacks a required column, or is shorter than the first row."""


class NestedCellError(InputError):
    """A table has a list or an object in a cell that must hold a scalar."""


class CellError(InputError):
    """An invalid cell, raised by a parser that does not know its row. `parse_cells` adds the file and the rows."""

    def __init__(self, problem: str, hint: str, value: object = None) -> None:
        super().__init__(f"{problem}. {hint}")
        self.problem, self.hint, self.value = problem, hint, value
