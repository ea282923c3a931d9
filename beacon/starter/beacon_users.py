"""Tells Beacon how to reach a user. Replace the example with a query on your own users."""

from beacon import NotificationPreference


class Preferences:
    def resolve(self, user_id: str) -> NotificationPreference | None:
        if user_id == "example":
            return NotificationPreference(user_id=user_id, email="user@example.com", phone="+14155550123")
        return None
