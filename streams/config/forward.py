"""The `[forward]` table: how `shiftwatch alarms --forward` treats its receiver."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from streams.config.secrets import Secret
from streams.config.security import Tls


class ForwardConfig(Tls):
    receiver: Literal["webhook", "alertmanager", "pagerduty", "slack"] | None = None
    authorization: Secret | None = None
    authorization_file: Path | None = None
    routing_key: Secret | None = None
    routing_key_file: Path | None = None
    firing_seconds: PositiveFloat = 3600
    hold_seconds: NonNegativeFloat = 10
