"""The part of a stream that says what its rows are and how they are judged."""

from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import PositiveFloat, model_validator

from detectors import RFFMMD, Detector, FunctionalCUSUM
from streams.config.table import Names, Table

Kind = Literal["sensor", "audio", "curve"]
_SECONDS_A_DAY = 86_400
_DETECTOR_SETTINGS = {
    "rff-mmd": (RFFMMD, {"frequencies", "kernel"}),
    "functional-cusum": (FunctionalCUSUM, {"calibration"}),
}
_COMMON_SETTINGS = {"arl", "alpha", "horizon", "method", "training", "bandwidth", "min_change", "seed"}


class DetectionConfig(Table):
    kind: Kind = "sensor"
    detector: Literal["rff-mmd", "functional-cusum"] | None = None
    period: Literal["1d", "1w", "1y"] | None = None
    time_zone: str | None = None
    inputs: Names = ()
    false_alarms_per_day: PositiveFloat | None = None
    expected_rows_per_second: PositiveFloat | None = None
    # The rest go to the detector, which holds their defaults.
    arl: float | None = None
    alpha: float | None = None
    horizon: int | None = None
    method: str | None = None
    training: int | None = None
    bandwidth: float | None = None
    min_change: float | None = None
    seed: int | None = None
    frequencies: int | None = None
    kernel: str | None = None
    calibration: str | None = None

    @model_validator(mode="after")
    def _makes_a_detector(self) -> Self:
        if self.period and self.kind != "sensor":
            raise ValueError(f"period folds readings of kind sensor, not {self.kind}")
        if self.inputs and (self.row_kind != "sensor" or self.method == "paper" or self.detector == "functional-cusum"):
            raise ValueError("inputs are fields of kind sensor, for the default detector and with no period")
        if self.time_zone is not None and self.time_zone not in available_timezones():
            raise ValueError(f"time_zone {self.time_zone!r} is not a zone's name, such as Europe/Madrid")
        self.new_detector()
        return self

    @property
    def row_kind(self) -> Kind:
        """What the detector is given."""
        return "curve" if self.period else self.kind

    def new_detector(self) -> Detector:
        name = self.detector or ("functional-cusum" if self.row_kind == "curve" else "rff-mmd")
        detector, own = _DETECTOR_SETTINGS[name]
        given = self.model_dump(exclude_none=True)
        for other, (_, theirs) in _DETECTOR_SETTINGS.items():
            if other != name and (misplaced := theirs & given.keys()):
                raise ValueError(f"{min(misplaced)} is a setting of {other}, not of {name}")
        settings = {key: given[key] for key in (_COMMON_SETTINGS | own) & given.keys()}
        if self.false_alarms_per_day or self.expected_rows_per_second:
            if not (self.false_alarms_per_day and self.expected_rows_per_second):
                raise ValueError("false_alarms_per_day and expected_rows_per_second go together")
            if settings.keys() & {"arl", "alpha"}:
                raise ValueError("give only one of arl, alpha and false_alarms_per_day")
            settings["arl"] = self.expected_rows_per_second * _SECONDS_A_DAY / self.false_alarms_per_day
        made: Detector = detector(**settings)
        return made
