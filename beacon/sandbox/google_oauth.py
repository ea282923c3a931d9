"""Google's token endpoint, for the one service account that the sandbox knows."""

import json
import secrets
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from beacon.sandbox.provider import json_response

PROJECT = "beacon-sandbox"
CLIENT_EMAIL = f"sender@{PROJECT}.iam.gserviceaccount.com"
TOKEN_PATH = "/token"
GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
AUDIENCE = "https://oauth2.googleapis.com/token"
SCOPES = {f"https://www.googleapis.com/auth/{name}" for name in ("cloud-platform", "firebase.messaging")}
LIFETIME_SECONDS = 3600
CLOCK_SKEW_SECONDS = 300

_key_lock = threading.Lock()


@cache
def _generate_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _key() -> rsa.RSAPrivateKey:
    """One key for the process, made on first use because that takes a moment."""
    with _key_lock:
        return _generate_key()


def write_service_account(url: str, folder: Path) -> Path:
    pem = _key().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": PROJECT,
        "private_key_id": "sandbox",
        "private_key": pem.decode(),
        "client_email": CLIENT_EMAIL,
        "token_uri": url + TOKEN_PATH,
    }
    folder.mkdir(parents=True, exist_ok=True)
    # Not firebase.json, which may be the real account's file.
    path = folder.resolve() / "sandbox-firebase.json"
    path.touch(mode=0o600)
    path.write_text(json.dumps(account, indent=2))
    return path


class Tokens:
    def __init__(self) -> None:
        self._expiries: dict[str | None, float] = {}

    def is_valid(self, token: str | None) -> bool:
        return self._expiries.get(token, 0) > time.time()

    async def exchange(self, request: web.Request) -> web.Response:
        form = await request.post()
        if form.get("grant_type") != GRANT_TYPE:
            return _error("unsupported_grant_type", "Invalid grant_type.")
        if not form.get("assertion"):
            return _error("invalid_request", "Missing required parameter: assertion")
        try:
            claims = _verify(str(form["assertion"]), str(request.url))
        except (TypeError, ValueError) as error:
            return _error("invalid_grant", f"Invalid JWT: {error}")
        if not SCOPES.intersection(str(claims.get("scope")).split()):
            return _error("invalid_scope", "No scope allows sending messages.")
        token = "sandbox." + secrets.token_urlsafe(24)
        self._expiries[token] = time.time() + LIFETIME_SECONDS
        return json_response(
            {"access_token": token, "expires_in": LIFETIME_SECONDS - 1, "token_type": "Bearer"}
        )


def _verify(assertion: str, token_uri: str) -> dict[str, Any]:
    if jwt.decode_header(assertion).get("alg") != "RS256":  # type: ignore[no-untyped-call]
        raise ValueError("the algorithm must be RS256")
    public_key = (
        _key().public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    )
    # A client may name Google's endpoint or its file's token_uri: for a real account they are the same.
    claims: dict[str, Any] = jwt.decode(  # type: ignore[no-untyped-call]
        assertion, public_key, audience=[AUDIENCE, token_uri], clock_skew_in_seconds=CLOCK_SKEW_SECONDS
    )
    if claims.get("iss") != CLIENT_EMAIL:
        raise ValueError("account not found")
    if not 0 < claims["exp"] - claims["iat"] <= LIFETIME_SECONDS + CLOCK_SKEW_SECONDS:
        raise ValueError("it must last about an hour at most")
    return claims


def _error(code: str, description: str) -> web.Response:
    return json_response({"error": code, "error_description": description}, 400)
