"""Notices with only the members that forwarding reads."""

ONSET = {"index": 5, "time": "2023-11-14T22:13:20Z"}


def alarm(key, number=0, **members):
    usual = {"type": "change", "id": f"{key}-{number}", "incident": f"{key}-0", "stream": "s", "key": key}
    return usual | {"summary": "flow fell", "severity": "warning", "onset": ONSET} | members


def closed(key):
    return {"type": "closed", "id": f"{key}-closed", "incident": f"{key}-0", "stream": "s", "key": key}


def storm(number=0, **members):
    span = [1_699_999_940, 1_700_000_120]
    return alarm("*", number, type="storm", summary="many changed", onset=None, span=span, **members)
