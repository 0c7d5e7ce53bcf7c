"""Fills Numba's cache before the tests. Otherwise every test process and worker would compile at the same moment."""

from streams.config import StreamConfig
from streams.pipeline.pipeline import Pipeline
from tests.support import readings, records, stepped

if __name__ == "__main__":
    rows = stepped(400, 8, 200, size=9)
    Pipeline(StreamConfig(topic="sensor")).process(records(readings(rows, "abcdefgh")))
    Pipeline(StreamConfig(topic="curve", kind="curve")).process(records([{"values": row} for row in rows.tolist()]))
