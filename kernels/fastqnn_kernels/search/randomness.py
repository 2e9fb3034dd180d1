"""The searches' random stream. A key gives bits by position, so that draws can run side by side."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiler import inlined
from .lanes import LANES, Lanes, broadcast

_WORD = ir.IntType(32)


@inlined
def next_key(stream: np.ndarray) -> np.uint64:
    """SplitMix64 on the counter in `stream[0]`."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    key = stream[0]
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inlined
def next_uniform(stream: np.ndarray) -> float:
    return float(next_key(stream) >> np.uint64(11)) * 2.0**-53


def _hash(builder: Any, arguments: Any, side_by_side: bool) -> Any:
    # Written for LLVM, since Numba would widen every operation to 64 bits.
    key, position = arguments
    parts = [
        builder.trunc(part, _WORD) for part in (key, builder.lshr(key, key.type(32)), position)
    ]
    low, high, count = [broadcast(builder, part) for part in parts] if side_by_side else parts
    word = count.type

    def stir(bits: Any, shift: int) -> Any:
        return builder.xor(bits, builder.lshr(bits, word(shift)))

    bits = builder.add(low, builder.mul(count, word(0x9E3779B9)))
    if side_by_side:
        bits = builder.add(bits, word([lane * 0x9E3779B9 % 2**32 for lane in range(LANES)]))
    bits = builder.xor(builder.mul(stir(bits, 16), word(0x21F0AAAD)), high)
    return stir(builder.mul(stir(bits, 15), word(0x735A2D97)), 15)


def _random_bits(_: Any, key: Any, position: Any) -> Any:
    signature = types.uint32(types.uint64, types.int64)
    return signature, lambda _, builder, __, arguments: _hash(builder, arguments, False)


def _random_pair(_: Any, key: Any, position: Any) -> Any:
    """Twice over, lanes that are uniform within 2**31 of zero, to sixteen bits."""
    pair = types.UniTuple(Lanes(types.float32), 2)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits, floats = _hash(builder, arguments, True), context.get_value_type(pair.dtype)
        halves = [builder.sitofp(part, floats) for part in (bits, builder.shl(bits, bits.type(16)))]
        return context.make_tuple(builder, pair, halves)

    return pair(types.uint64, types.int64), generate


random_bits: Any = intrinsic(_random_bits)
random_pair: Any = intrinsic(_random_pair)
