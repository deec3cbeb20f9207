import pytest

from blindrun.client.journal import open_journal
from blindrun_tasks.errors import InputError


def test_idempotency_key_persists_until_command_finishes(client_directory):
    with open_journal("command") as first:
        first.begin("digest")
        with pytest.raises(InputError, match="another terminal"), open_journal("command"):
            pass
    with open_journal("command") as second:
        assert second.key == first.key != ""
        second.finish()
    assert list((client_directory / "unfinished").iterdir()) == []
