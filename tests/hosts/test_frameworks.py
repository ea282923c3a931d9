"""Each application stores customers and sends to them, and the worker reads them with the same ORM."""


def sent(system):
    """Each text that arrived, with the customer who got it. No look-up may have needed a retry."""
    system.wait_until_idle()
    assert system.dead_letters(*(key for (key,) in system.sql("SELECT key FROM beacon.notification"))) == []
    assert "the resolver raised" not in system.worker.output
    customers = dict(system.sql("SELECT phone, id FROM customer"))
    return sorted((message.text, customers[message.to]) for message in system.sandbox.received)


def test_django_sends_what_its_outermost_atomic_block_commits(hosted, play):
    users, env = "django_users:Users", {"DJANGO_SETTINGS_MODULE": "django_settings"}
    with hosted(env, app="django", resolver=users, user_source=users) as system:
        play(system, "django_main.py")
        names = ["beside a dry run", "kept"]
        assert sent(system) == [*((name, name) for name in names), *(("news", name) for name in names)]


def test_flask_sqlalchemy_sends_what_a_view_commits(hosted, play):
    with hosted(app="flask_main:create_app", resolver="flask_main:Users") as system:
        play(system, "flask_main.py")
        assert sent(system) == [("kept", "kept")]


def test_fastapi_and_every_async_holder_send_what_they_commit(hosted, play):
    holders = "AsyncSession", "AsyncConnection", "async_scoped_session"
    names = [f"{holder} on {driver}" for holder in holders for driver in ("psycopg", "asyncpg")]
    with hosted(resolver="async_users:Users") as system:
        play(system, "async_main.py")
        assert sent(system) == sorted((name, name) for name in [*names, "FastAPI", "psycopg"])
