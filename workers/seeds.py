"""Seeds derived from a logical position, never from time, attempt or node."""

import hashlib


def derive_seed(*position: int | str) -> int:
    """Return a 63-bit seed that is independent of the seed of every other `position`."""
    digest = hashlib.blake2b(repr(position).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
