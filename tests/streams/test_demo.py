from streams.demo.devices import fleet
from streams.demo.run import FALSE_ALARM, Explainer, demo_streams
from streams.pipeline.pipeline import Pipeline
from tests.support import records


def demo_alarms(seed, seconds):
    """Each with what the demo says of it."""
    explainer, streams = Explainer(), {stream.topic: stream for stream in demo_streams()}
    for device in fleet(seed):
        values = []
        while device.rows < seconds * device.rows_a_second:
            values.append({"time": 1_700_000_000 + device.rows / device.rows_a_second, **device.next_record()})
        for raised in Pipeline(streams[device.topic]).process(records(values, device.key.encode())).alarms:
            yield raised.alarm, explainer.explain(raised.alarm)


def test_the_demo_is_right_on_any_seed():
    """These runs have 0.25 million rows, in which two false alarms have a chance of one in forty."""
    false = 0
    for seed in range(6):
        told = list(demo_alarms(seed, 56))
        false += sum(words.endswith(FALSE_ALARM) for _, words in told)
        ended = {alarm.key for alarm, words in told if alarm.ends and words.startswith("back to normal")}
        assert ended >= {it.key for it in fleet() if it.fault and it.first_fault_seconds + it.spell_seconds < 55}
    assert false < 2
