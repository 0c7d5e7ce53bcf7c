"""Online change detectors: arrays in, changes out."""

from detectors.bank import Bank, Context
from detectors.change import Change, CurveShift, FieldShift, Moments
from detectors.codec import OtherSettingsError, StateError
from detectors.detector import Detector
from detectors.functional_cusum import FunctionalCUSUM
from detectors.rffmmd import RFFMMD

__all__ = [
    "RFFMMD",
    "Bank",
    "Change",
    "Context",
    "CurveShift",
    "Detector",
    "FieldShift",
    "FunctionalCUSUM",
    "Moments",
    "OtherSettingsError",
    "StateError",
]
