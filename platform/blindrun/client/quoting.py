"""Detection of shell-quoting mistakes that leave the container variables in a command empty."""

import re

VARIABLES = {name.lower(): name for name in ("inputDataset", "outputDir", "trainDataset", "inputRun")}
# The result of expanding an unset variable: extra spaces, an empty value, or a data file in the root directory.
UNSET_VARIABLE_PATTERN = re.compile(r"""\S  +\S| $|=( |$)|""|''|[ =<>"']/[\w.-]+\.(jsonl|[ct]sv)\b""")


def get_quoting_hint(command: str) -> str:
    """Return a sentence to append to a message if `command` seems misquoted, and otherwise an empty string."""
    variable_names = re.findall(r"\$\{?(\w+)", command)
    for name in variable_names:
        if (expected_name := VARIABLES.get(name.lower().replace("_", ""), name)) != name:
            return f" A run has no ${name}: write ${expected_name}."
    if variable_names or not command.strip() or not UNSET_VARIABLE_PATTERN.search(command):
        return ""
    return (
        " If your command named $inputDataset or $outputDir, your own shell has removed them: put it in single quotes."
    )
