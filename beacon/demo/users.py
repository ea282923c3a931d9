"""The demo's one user, and the resolver that its worker loads."""

from beacon import NotificationPreference

ADA = NotificationPreference(
    user_id="ada", email="ada@example.com", phone="+14155550123", push_tokens=["adas-phone"]
)


class Preferences:
    def resolve(self, user_id: str) -> NotificationPreference | None:
        return ADA if user_id == ADA.user_id else None
