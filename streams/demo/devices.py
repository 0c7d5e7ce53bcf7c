"""Simulated devices. Each alternates between normal and a planted fault."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from streams.audio import HOP_SECONDS, hop_samples, mfcc
from streams.config import Kind
from streams.kafka.clients import Cluster
from streams.kafka.sender import Sender
from streams.records.axes import HOUR_OF_DAY

TOPICS: dict[Kind, str] = {"sensor": "pumps", "audio": "microphones", "curve": "daily-load"}
# Of the pumps that name their sites, among which a storm is planted.
STATION_TOPIC = "stations"
# A fault lasts this long, and so does the calm after it.
SPELL_SECONDS = 40
_SOUND_RATE, _FRAMES_A_RECORD = 8000, 10
_OFFICE_OPENED = 1_704_067_200
_HOURS = np.arange(48) / 2


@dataclass
class Device:
    key: str
    kind: Kind
    rows_a_second: int
    fault: str | None = None
    first_fault_seconds: int = 0
    spell_seconds: int = SPELL_SECONDS
    site: str | None = None
    seed: int | None = None
    habit: Literal["modes", "schedule"] | None = None

    def __post_init__(self) -> None:
        self.rows = 0
        self._rng = np.random.default_rng(None if self.seed is None else [self.seed, *self.key.encode()])
        self._noise = np.zeros(4)

    @property
    def topic(self) -> str:
        return STATION_TOPIC if self.site else TOPICS[self.kind]

    def planted(self, row: int) -> tuple[int, str] | None:
        """The latest planted change up to that row: its first row, and what it was."""
        first, spell = self.first_fault_seconds * self.rows_a_second, self.spell_seconds * self.rows_a_second
        if self.fault is None or row < first:
            return None
        spells = (row - first) // spell
        return first + spells * spell, "back to normal" if spells % 2 else self.fault

    def next_record(self) -> dict[str, Any]:
        planted = self.planted(self.rows)
        fault = planted[1] if planted else ""
        makers = {"sensor": self._pump, "audio": self._microphone, "curve": self._meter}
        record = (makers | {"modes": self._compressor, "schedule": self._office})[self.habit or self.kind](fault)
        self.rows += _FRAMES_A_RECORD if self.kind == "audio" else 1
        return record | {"site": self.site} if self.site else record

    def _pump(self, fault: str) -> dict[str, Any]:
        self._noise = 0.5 * self._noise + 0.87 * self._rng.standard_normal(4)
        pressure, flow, vibration, temperature = self._noise.tolist()
        return {
            "pressure": round(2.4 + 0.05 * pressure, 4),
            "flow": round(32 + 0.4 * flow - 2 * (fault == "flow drops by 2"), 3),
            "vibration": round(1.5 + 0.08 * vibration * (4 if fault == "vibration gets 4 times noisier" else 1), 4),
            "temperature": round(68 + 0.3 * temperature, 3),
        }

    def _compressor(self, fault: str) -> dict[str, Any]:
        """Off, idle and loaded in turn."""
        amps = (0, 12, 46 if fault == "it draws 15% more under load" else 40)[self.rows // 10 % 3]
        return {"current": round(amps + 0.4 * self._rng.standard_normal(), 2)}

    def _office(self, fault: str) -> dict[str, Any]:
        """It keeps its own time, with a row each half hour."""
        is_open = 16 <= (self.rows - 12 * (fault == "it opens six hours late")) % 48 < 36
        power = round(2 + 9 * is_open + 0.3 * self._rng.standard_normal(), 2)
        return {"time": _OFFICE_OPENED + 1800 * self.rows, "power": power}

    def _microphone(self, fault: str) -> dict[str, Any]:
        seconds = np.arange((_FRAMES_A_RECORD + 1) * hop_samples(_SOUND_RATE)) / _SOUND_RATE
        sound = 0.02 * self._rng.standard_normal(len(seconds)) + 0.05 * np.sin(2 * np.pi * 100 * seconds)
        if fault == "a 2 kHz whine starts":
            sound += 0.03 * np.sin(2 * np.pi * 2000 * seconds)
        return {"hop_seconds": HOP_SECONDS, "features": mfcc(sound, _SOUND_RATE).round(3).tolist()}

    def _meter(self, fault: str) -> dict[str, Any]:
        load = 50 - 15 * np.cos(2 * np.pi * (_HOURS - 3) / 24) + self._rng.normal(0, 2) + self._rng.normal(0, 1.5, 48)
        if fault == "load rises by 6 from hour 17 to 21":
            load += 6 * ((_HOURS >= 17) & (_HOURS <= 21))
        return {"grid": _HOURS.tolist(), "axis": HOUR_OF_DAY, "values": load.round(2).tolist()}


def fleet(seed: int | None = None) -> list[Device]:
    """One device of each kind never changes. With no seed, every run has other noise."""
    devices = [
        Device("pump-1", "sensor", 50, "flow drops by 2", 8, spell_seconds=12),
        Device("pump-2", "sensor", 50, "vibration gets 4 times noisier", 14),
        Device("pump-3", "sensor", 50),
        Device("compressor", "sensor", 50, "it draws 15% more under load", 18, habit="modes"),
        Device("office", "sensor", 50, "it opens six hours late", 20, habit="schedule"),
        Device("mic-1", "audio", 50, "a 2 kHz whine starts", 10),
        Device("mic-2", "audio", 50),
        Device("meter-1", "curve", 10, "load rises by 6 from hour 17 to 21", 12),
        Device("meter-2", "curve", 10),
    ]
    devices += [Device(f"north-{number}", "sensor", 25, "flow drops by 2", 24, 20, "north") for number in range(1, 13)]
    devices += [Device(f"south-{number}", "sensor", 25, site="south") for number in range(1, 4)]
    return [replace(device, seed=seed) for device in devices]


def simulate(cluster: Cluster, stop: Callable[[], bool]) -> None:
    """Sends the fleet's records in real time. A day passes for a meter in a tenth of a second."""
    sender, devices, began = Sender(cluster), fleet(), time.time()
    while not stop():
        for device in devices:
            while (moment := began + device.rows / device.rows_a_second) <= time.time():
                value = msgspec.json.encode({"time": round(moment, 3), **device.next_record()})
                sender.send(device.topic, device.key.encode(), value)
        sender.check(0.02)
    sender.finish()
