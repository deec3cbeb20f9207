import pytest

from blindrun.client.quoting import get_quoting_hint


@pytest.mark.parametrize("command", ["run -i  -o ", "run -o ", "run --out=", "run > /predictions.jsonl", 'run "" ""'])
def test_command_with_expanded_variable_gets_hint(command):
    assert "single quotes" in get_quoting_hint(command)


@pytest.mark.parametrize("command", ["", "python /app/system.py", "run --config /c.json", "run  $outputDir"])
def test_correctly_quoted_command_gets_no_hint(command):
    assert get_quoting_hint(command) == ""


def test_misspelt_variable_gets_correct_name():
    assert "write $inputDataset" in get_quoting_hint("run ${INPUT_DATASET} $outputDir")
