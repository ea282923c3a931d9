"""What the blueprints and `beacon items serve` answer alike."""

from msgspec import json


def error_json(reason: str) -> str:
    return json.encode({"error": reason}).decode()


HEADERS = [
    ("content-type", "application/json"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
]
NO_ITEM = error_json("no such item")
NO_DATABASE = error_json("the database is unavailable")
