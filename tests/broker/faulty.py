"""`python -m tests.broker.faulty ORDERS run CONFIG`: a real worker that meets a fault at a chosen stage of its work.

The file ORDERS holds a stage and a fault, and is deleted as the fault strikes.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.errors import TopicAuthorizationFailedError
from msgspec.structs import replace

from streams.cli.main import main
from streams.worker import ledger
from streams.worker.applier import Applier
from streams.worker.faust_internals import BatchConsumer

# In their order. The first two fall between a key's state in memory and a checkpoint.
CHECKPOINT_STAGES = ("alarm", "applied", "changelog", "amid-changelog", "table", "commit", "committed")
# The others are "dead-letter", "repartition", "amid-repartition", "claim", "restore" and "acknowledged".


def strike(stage):
    """Returns the fault if it is one that the caller must act out."""
    with suppress(FileNotFoundError):
        wanted, fault = ORDERS.read_text().split()
        if wanted == stage:
            ORDERS.unlink()
            if fault in ("kill", "freeze"):
                os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            return fault
    return None


async def reach(stage):
    """Returns a failed acknowledgement if the write is to be refused."""
    fault, future = strike(stage), asyncio.get_running_loop().create_future()
    if fault == "hang":
        await future
    if fault == "refuse":
        future.set_exception(TopicAuthorizationFailedError())
        return future
    return None


def around(owner, name, before=lambda *_: None, after=lambda *_: None):
    """`before` and `after` name the stage, from the call's arguments."""
    real = getattr(owner, name)

    async def wrapped(*arguments, **options):
        if refusal := await reach(before(*arguments)):
            return refusal
        result = await real(*arguments, **options)
        await reach(after(*arguments))
        return result

    setattr(owner, name, wrapped)


def install():
    batches = ledger.write_in_order

    async def write_changelog(producer, topic, partition, messages):
        """In two halves, to be interrupted between them."""
        is_state, half = messages[0][0][:1] in b"hp", len(messages) // 2
        for stage, part in (("amid-changelog", messages[:half]), ("table", messages[half:])):
            async for offsets in batches(producer, topic, partition, part):
                yield offsets
            await reach(stage if is_state and part else None)

    def batch_stage(_, batch, topic):
        return "repartition" if topic.endswith("-repartition") else "changelog" if writing else None

    async def write(self, *arguments, real=ledger.Ledger.write, **options):
        if len(arguments[0]) > 1 and strike("acknowledged") == "lose":
            reach = self.table.reach
            return self.table.apply(arguments[0], replace(reach, offset=reach.offset + len(arguments[0])))
        writing.append(self)
        try:
            return await real(self, *arguments, **options)
        finally:
            writing.remove(self)

    def restore(*arguments, real=ledger.Ledger._restore):
        real(*arguments)
        strike("restore")

    writing = []
    ledger.write_in_order, ledger.Ledger.write, ledger.Ledger._restore = write_changelog, write, restore
    around(AIOKafkaProducer, "send", lambda _, topic, *__: "dead-letter" if topic.endswith("dead") else "alarm")
    around(AIOKafkaProducer, "send_batch", batch_stage)
    around(Applier, "apply_slice", after=lambda *_: "applied")
    around(Applier, "_route", after=lambda *_: "amid-repartition")
    around(ledger.Ledger, "claim", lambda *_: "claim")
    around(BatchConsumer, "commit_offset", lambda *_: "commit", lambda *_: "committed")


if __name__ == "__main__":
    ORDERS = Path(sys.argv.pop(1))
    install()
    main()
