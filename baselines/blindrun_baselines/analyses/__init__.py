"""`blindrun-baseline analyse`. Each analysis returns a `StudyResult`: tables and a figure."""
