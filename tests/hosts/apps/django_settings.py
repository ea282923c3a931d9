import os

from psycopg.conninfo import conninfo_to_dict

_options = conninfo_to_dict(os.environ["HOST_DATABASE_URL"])

SECRET_KEY = "for tests"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _options.pop("dbname"),
        "OPTIONS": _options,
    },
    "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
}
