import asyncio

import pytest

from freehold.network.sse import read_events

STREAM = b': waiting\n\nid: 1\nevent: ledger\ndata: {"a": 1}\n\ndata:[DONE]\r\n\r\ndata: cut'


@pytest.mark.parametrize("size", [1, 7, len(STREAM)])
def test_events_are_the_same_however_the_stream_is_cut(size):
    async def chunks():
        for start in range(0, len(STREAM), size):
            yield STREAM[start : start + size]

    async def read():
        return [event async for event in read_events(chunks())]

    assert asyncio.run(read()) == [("ledger", b'{"a": 1}'), ("", b"[DONE]")]
