"""Bearer tokens for SASL OAUTHBEARER: from an OpenID Connect issuer, or signed with AWS credentials for MSK."""

import base64
import threading
import time
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import msgspec

from streams.config.secrets import reveal
from streams.config.security import SecurityConfig, verifying_context
from streams.errors import ClusterError, InputError
from streams.https import post

# librdkafka asks again at 80% of a token's life, and must then be given a new one.
_RENEW_AT = 0.5
# RFC 6749, section 5.2. The rest of an issuer's answer is not shown, since it may repeat the request.
_REFUSALS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class Token(NamedTuple):
    value: str
    expires: float  # seconds since 1970


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Tokens:
    """Any thread may call it. It blocks while it fetches, and raises ClusterError if there is no valid token."""

    def __init__(self, security: SecurityConfig) -> None:
        self._security, self._lock = security, threading.Lock()
        self._token, self._renew = Token("", 0), 0.0

    def __call__(self) -> Token:
        with self._lock:
            if (now := time.time()) >= self._renew:
                try:
                    self._token = (_signed if self._security.sasl == "msk-iam" else _issued)(self._security)
                    self._renew = now + _RENEW_AT * (self._token.expires - now)
                except ClusterError:
                    if time.time() >= self._token.expires:
                        raise
            return self._token


def _issued(security: SecurityConfig) -> Token:
    """The client credentials grant of RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials", "scope": security.scope, "audience": security.audience}
    login = f"{quote_plus(security.client_id or '')}:{quote_plus(reveal(security.client_secret))}"
    request = urlencode({name: value for name, value in form.items() if value}).encode()
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}", "Accept": "application/json"}
    try:
        context = verifying_context(security.token_ca_file)
    except OSError as error:
        raise InputError(f"kafka.security: token_ca_file cannot be used: {error.strerror}") from error
    asked = time.time()
    try:
        answer = post(security.token_url or "", request, headers, context)
        grant = msgspec.json.decode(answer, type=_Grant, strict=False)
        return Token(grant.access_token, asked + grant.expires_in)
    except HTTPError as error:
        with error:
            body = error.read(4096)
        cause = ", ".join([f"HTTP {error.code}", *(name for name in _REFUSALS if name.encode() in body)])
    except (OSError, HTTPException) as error:
        cause = str(getattr(error, "reason", error))
    except ValueError:
        cause = "its answer holds no access_token"
    raise ClusterError(f"no token from {security.token_url}: {cause}")


def _signed(security: SecurityConfig) -> Token:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError as error:
        raise InputError("sasl = 'msk-iam' needs the msk extra: pip install '.[msk]' in shiftwatch's folder") from error
    try:
        value, expires_ms = generate_auth_token(security.aws_region)
    except AttributeError:  # the signer does not check that it found any
        raise ClusterError("no token for MSK: no AWS credentials were found") from None
    except Exception as error:  # botocore has a family of errors for each source of credentials
        raise ClusterError(f"no token for MSK: {error}") from None
    return Token(value, expires_ms / 1000)
