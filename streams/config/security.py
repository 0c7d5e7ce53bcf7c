"""The `[kafka.security]` table, and what it shares with other connections."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from streams import names
from streams.config.secrets import Secret, WithSecrets, reveal

Mechanism = Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "msk-iam"]
_LOGIN = ("username", "password")
_NEEDED: dict[Mechanism | None, tuple[str, ...]] = {
    None: (),
    "plain": _LOGIN,
    "scram-sha-256": _LOGIN,
    "scram-sha-512": _LOGIN,
    "oauthbearer": ("token_url", "client_id", "client_secret"),
    "msk-iam": ("aws_region",),
}
_OAUTH_OPTIONS = ("scope", "audience", "extensions", "token_ca_file")


Url = Annotated[str, AfterValidator(names.url)]


def verifying_context(ca_file: Path | None) -> ssl.SSLContext:
    """Verifies the chain and the host name, by the rules of librdkafka and Java.

    Python 3.13 adds checks of RFC 5280's letter, which refuse the certificates of many private authorities.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Tls(WithSecrets):
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: Secret | None = None
    key_password_file: Path | None = None
    send_secrets_in_plain_text: bool = False

    @model_validator(mode="after")
    def _key_has_its_certificate(self) -> Self:
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("a key needs its cert_file")
        return self

    def ssl_context(self) -> ssl.SSLContext:
        """Raises ValueError, naming the setting whose file is wrong."""
        setting = "ca_file"
        try:
            context = verifying_context(self.ca_file)
            if self.cert_file:
                setting = "cert_file, key_file or key_password"
                context.load_cert_chain(self.cert_file, self.key_file, reveal(self.key_password))
        except OSError as error:
            cause = f"expected PEM ({error.strerror})" if isinstance(error, ssl.SSLError) else error.strerror
            raise ValueError(f"{setting} cannot be used: {cause}") from error
        return context

    def refuse_plain_text(self, why: str) -> None:
        if not self.send_secrets_in_plain_text:
            raise ValueError(
                f"{why}, so anyone on the network could take the credentials; "
                "to allow that, set send_secrets_in_plain_text = true"
            )


class SecurityConfig(Tls):
    tls: bool | None = None
    sasl: Mechanism | None = None
    username: str | None = None
    password: Secret | None = None
    password_file: Path | None = None
    token_url: Url | None = None
    token_ca_file: Path | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    client_secret_file: Path | None = None
    scope: str | None = None
    audience: str | None = None
    extensions: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    aws_region: str | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.sasl or self.ca_file or self.cert_file) if self.tls is None else self.tls

    @property
    def protocol(self) -> str:
        """As Kafka's `security.protocol` spells it."""
        return ("SASL_" if self.sasl else "") + ("SSL" if self.uses_tls else "PLAINTEXT")

    @property
    def mechanism(self) -> str | None:
        """As Kafka spells it. MSK takes its signed IAM tokens through OAUTHBEARER."""
        return "OAUTHBEARER" if self.sasl == "msk-iam" else self.sasl and self.sasl.upper()

    @model_validator(mode="after")
    def _is_complete_and_safe(self) -> Self:
        needed = _NEEDED[self.sasl]
        allowed = {*needed, *(_OAUTH_OPTIONS if self.sasl == "oauthbearer" else ())}
        for name in sorted(set(_OAUTH_OPTIONS).union(*_NEEDED.values()) - allowed):
            if getattr(self, name):
                raise ValueError(f"{name} is not used " + (f"by sasl = {self.sasl!r}" if self.sasl else "without sasl"))
        if missing := [name for name in needed if not getattr(self, name)]:
            raise ValueError(f"sasl = {self.sasl!r} needs {' and '.join(missing)}")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("a certificate is given, but tls = false")
        if self.sasl and not self.uses_tls:
            self.refuse_plain_text("tls = false")
        if self.token_url and urlsplit(self.token_url).scheme != "https":
            self.refuse_plain_text("token_url is not https")
        return self
