"""Tells Beacon how to reach a user. Replace the example with a query on your own users.

Workers call `resolve` with the id as text, and take None for an unknown user. To use Flask-SQLAlchemy or
Django's ORM here, set `app` in beacon.yaml. Restart the workers after a change.
"""

from beacon import NotificationPreference


class Preferences:
    def resolve(self, user_id: str) -> NotificationPreference | None:
        if user_id == "example":
            return NotificationPreference(user_id=user_id, email="user@example.com", phone="+14155550123")
        return None
