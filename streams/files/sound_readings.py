"""A sound file as readings, each with a second of frames. Times count from the start, as if that were 1970."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import soundfile

from streams.audio import hop_samples, log_mel, mfcc
from streams.errors import InputError
from streams.files.options import Tell
from streams.records.readings import Layout, Readings, new_entries
from streams.records.record import Shape

_FRAMES_A_READING = 50
_READINGS_A_BLOCK = 20


def sound_readings(file: BinaryIO, key: bytes, features: str, tell: Tell) -> Iterator[Readings]:
    extract = mfcc if features == "mfcc" else log_mel
    try:
        with soundfile.SoundFile(file) as sound:
            rate, hop, done = sound.samplerate, hop_samples(sound.samplerate), 0
            tell(f"{sound.frames / rate:.1f} s at {rate} Hz, as {features} frames {1000 * hop / rate:.0f} ms apart")
            for block in sound.blocks(hop * (_FRAMES_A_READING * _READINGS_A_BLOCK + 1), overlap=hop):
                with np.errstate(invalid="ignore"):  # a float file can hold NaN, which makes a frame missing
                    frames = extract(block, rate).round(3)
                if len(firsts := np.arange(0, len(frames), _FRAMES_A_READING)):
                    width, rows = frames.shape[1], np.diff(firsts, append=len(frames))
                    seconds = (done + firsts) * hop / rate
                    entries = new_entries(len(firsts), start=firsts * width, rows=rows, seconds=seconds, hop=hop / rate)
                    values = np.where(np.isinf(frames), np.nan, frames).astype(float).ravel() + 0.0
                    yield Readings([key], [Layout(Shape(width))], entries, values)
                    done += len(frames)
    except soundfile.LibsndfileError as error:
        raise InputError(f"not a sound file that can be read: {error.error_string}") from error
