import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from tests.support.faulty_parsers import OUT_OF_RANGE_CELLS, create_workbook


@pytest.mark.parametrize("cell", OUT_OF_RANGE_CELLS)
def test_out_of_range_date_is_rejected_with_file_name_and_row(tmp_path, capfd, cell):
    (path := tmp_path / "mine.xlsx").write_bytes(create_workbook(*cell))
    with pytest.raises(InputError, match=f"Row {cell[2]} of 'mine.xlsx' has a date or duration that is out of range"):
        read_table(path, TableSchema([Column("id"), Column("label")]))
    assert capfd.readouterr().err == ""
