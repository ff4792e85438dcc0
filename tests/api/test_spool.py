import asyncio
from contextlib import ExitStack, closing

from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.api.http.spool import MOST_BYTES, MOST_BYTES_IN_ALL, Spool


async def filled(spool, parts):
    for part in parts:
        await spool.add(part)
    return await spool.finish()


@settings(max_examples=20)
@given(st.lists(st.sampled_from([0, 1, 2**16, MOST_BYTES]), max_size=4))
def test_a_body_is_kept_whole_in_memory_or_in_a_file(sizes):
    parts = [bytes([i]) * size for i, size in enumerate(sizes)]
    with closing(Spool()) as spool:
        data = asyncio.run(filled(spool, parts))
        assert bool(spool.file) == (sum(sizes) > MOST_BYTES)
        if spool.file:
            spool.file.seek(0)
            data += spool.file.read()
    assert data == b"".join(parts)


def test_many_bodies_together_keep_no_more_than_their_share_of_memory():
    for _ in range(2):  # and give it back
        with ExitStack() as stack:
            spools = [stack.enter_context(closing(Spool())) for _ in range(20)]
            in_memory = [asyncio.run(filled(spool, [bytes(MOST_BYTES)])) for spool in spools]
        assert sum(map(len, in_memory)) == MOST_BYTES_IN_ALL
