import io
import threading

from django.apps import apps
from django.db import connection

from blindrun.models import User
from blindrun.operations import database_dump


def test_dump_neither_sees_nor_blocks_concurrent_writes(transactional_db):
    def sign_up():
        User.objects.create_user("non_member@example.org")
        connection.close()

    User.objects.create_user("owner@example.org")
    with database_dump.open_snapshot():
        User.objects.count()
        (writer := threading.Thread(target=sign_up)).start()
        writer.join()
        row_counts = database_dump.dump_tables(apps, io.StringIO())
    assert row_counts["blindrun.user"] == 1
    assert row_counts["account.emailaddress"] == 1
    assert User.objects.count() == 2
