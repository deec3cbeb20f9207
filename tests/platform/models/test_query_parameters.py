from django.db import connection

from blindrun.models import User


def test_repeated_query_is_prepared(db):
    for index in range(4):
        User.objects.filter(email=f"user{index}@example.org").exists()
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement FROM pg_prepared_statements")
        assert any('"blindrun_user"."email" = $2' in statement for (statement,) in cursor.fetchall())


def test_query_can_have_more_parameters_than_the_server_binds(db):
    user = User.objects.create_user("o'hara%s@example.org")
    users = User.objects.filter(email__in=[user.email, *map(str, range(2**16))])
    assert list(users) == list(users.iterator()) == [user]
    assert users.update(is_active=False) == 1
