import hashlib
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun.operations.backup_format import RECORDS_FILE, BackupWriter, Manifest, get_member_name, verify_backup
from blindrun_runners.errors import RunnerError

CONTENT = b"a stored file" * 50
DIGEST = hashlib.sha256(CONTENT).hexdigest()
MANIFEST_FIELDS = {"made_at": datetime(2020, 1, 1, tzinfo=UTC), "migrations": [], "rows": {}, "missing": []}
MANIFEST = Manifest(**MANIFEST_FIELDS, secrets={"key": b"\xff"}, records=DIGEST, files=[DIGEST])


def build_backup(manifest=MANIFEST):
    writer = BackupWriter(stream := io.BytesIO(), manifest)
    for name in (RECORDS_FILE, get_member_name(DIGEST)):
        writer.add_member(name, io.BytesIO(CONTENT), len(CONTENT))
    writer.close()
    return stream.getvalue()


BACKUP = build_backup()
CONTENT_END = BACKUP.rindex(CONTENT) + len(CONTENT)


def test_verify_returns_manifest():
    assert verify_backup(io.BytesIO(BACKUP)) == MANIFEST


@given(st.integers(0, CONTENT_END - 1))
def test_truncated_backup_is_rejected(length):
    with pytest.raises(RunnerError):
        verify_backup(io.BytesIO(BACKUP[:length]))


@given(st.sampled_from([index for index in range(CONTENT_END) if BACKUP[index] not in b"\0 "]))
def test_changed_byte_is_rejected(index):
    with pytest.raises(RunnerError):
        verify_backup(io.BytesIO(BACKUP[:index] + bytes([BACKUP[index] ^ 1]) + BACKUP[index + 1 :]))


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2}, "format 2"), ({"secrets": {"../key": b""}}, "damaged")]
)
def test_invalid_manifest_is_rejected(change, message):
    with pytest.raises(RunnerError, match=message):
        verify_backup(io.BytesIO(build_backup(MANIFEST.model_copy(update=change))))
