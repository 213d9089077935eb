"""The UTF-8 bytes of texts, and their hashes. MD5 (RFC 1321) is written out in integer operators."""

from __future__ import annotations

import numpy as np

from onnxctx.array import Value, loop, op, size_of, take
from onnxctx.text.distinct import Distinct
from onnxctx.text.points import CodePoints, counts_before, enumerated, positions_in
from onnxctx.text.strings import murmur_hash

_WORD = 2**32  # words are held in int64, whose products wrap around and so keep their low 32 bits
_FIRST_OF_EACH_LENGTH = np.array([0, 0x80, 0x800, 0x10000])  # code points, by their number of bytes
_INITIAL_STATE = 0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476
_SINES = (np.abs(np.sin(np.arange(1, 65))) * _WORD).astype(np.int64).tolist()
_ROTATIONS = (7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21)
_WORD_ORDERS = (0, 1), (1, 5), (5, 3), (0, 7)  # the first word of each round, and the stride


def utf8_bytes(texts: Value) -> tuple[Value, Value]:
    """The bytes of a vector of texts, one text after another and then a 0; and the position of each text's first."""
    points = CodePoints.of(texts)
    sizes = points.kinds(_FIRST_OF_EACH_LENGTH, np.arange(1, 5), 0)
    octets = op.Compress(_bytes_of(_utf8(points.characters, sizes)), (np.arange(4) < sizes[:, None]).ravel())
    return op.Concat(octets, [0], axis=0), take(counts_before(sizes), points.starts)


def md5(texts: Value) -> Value:
    """The 16 bytes of each text's digest, along a new last axis."""
    distinct = Distinct.of(texts)
    words, blocks = _padded_words(distinct.texts)

    def compress(block: Value, *state: Value) -> tuple[bool, list[Value]]:
        own = op.Gather(words, block)
        a, b, c, d = state
        for step in range(64):
            first, stride = _WORD_ORDERS[step // 16]
            total = a + _mixed(step // 16, b, c, d) + _SINES[step] + op.Gather(own, (first + stride * step) % 16)
            a, b, c, d = d, b + _rotated(total, _ROTATIONS[step // 16][step % 4]), b, c
        ends = zip(state, (a, b, c, d), strict=True)
        return True, [op.Where(block < blocks, _low(before + after), before) for before, after in ends]

    initial = [np.zeros_like(blocks) + word for word in _INITIAL_STATE]
    state = loop(size_of(words), initial, compress, shapes=[[None]] * 4)
    return op.Gather(np.concatenate([_bytes_of(word) for word in state], axis=1), distinct.positions)


def _mixed(round_: int, b: Value, c: Value, d: Value) -> Value:
    if round_ < 2:  # each bit of the first operand chooses between the other two
        chooser, chosen, other = (b, c, d) if round_ == 0 else (d, b, c)
        return op.BitwiseXor(other, op.BitwiseAnd(chooser, op.BitwiseXor(chosen, other)))
    if round_ == 2:
        return op.BitwiseXor(op.BitwiseXor(b, c), d)
    return op.BitwiseXor(c, op.BitwiseOr(b, op.BitwiseXor(d, _WORD - 1)))


def _padded_words(texts: Value) -> tuple[Value, Value]:
    """The messages as ``[blocks, 16, texts]``, each ending in a 1 bit and its length; and their numbers of blocks."""
    octets, starts = utf8_bytes(texts)
    lengths, count = op.Concat(starts, op.Shape(octets) - 1, axis=0)[1:] - starts, size_of(texts)
    owners, ranks = enumerated(lengths + 1)
    octets = op.Where(ranks < take(lengths, owners), take(octets, take(starts, owners) + ranks), 0x80)
    blocks = op.Div(lengths + 72, 64)
    most = op.Concat(blocks, [1], axis=0).max()
    shifted = octets * take(256 ** np.arange(4), op.Mod(ranks, 4))
    words = op.Expand(np.int64(0), (most * 16 * count)[None]).declared([None])
    words = op.ScatterElements(words, op.Div(ranks, 4) * count + owners, shifted, reduction="add")
    words = op.ScatterElements(words, (blocks * 16 - 2) * count + positions_in(lengths), lengths * 8)
    shape = op.Concat(most[None], [16], count[None], axis=0)
    return op.Reshape(words, shape, allowzero=1).declared([None, 16, None]), blocks


def _utf8(characters: Value, sizes: Value) -> Value:
    """The bytes of each character as one little-endian word.

    No operator reads bytes. But MurmurHash3 maps four bytes or fewer one to one, so its steps are undone in reverse.
    """
    word = _over(_folded(murmur_hash(characters, 0), 16), 0xC2B2AE35)
    word = _over(_folded(_folded(word, 13), 26), 0x85EBCA6B)
    word = op.BitwiseXor(_folded(word, 16), sizes)
    word = op.Where(op.Equal(sizes, 4), _rotated(_over(word - 0xE6546B64, 5), 19), word)
    return _over(_rotated(_over(word, 0x1B873593), 17), 0xCC9E2D51)


def _low(word: Value) -> Value:
    return op.BitwiseAnd(word, _WORD - 1)


def _over(word: Value, odd: int) -> Value:
    """The word that gives this one when it is multiplied by ``odd``."""
    return _low(word * pow(odd, -1, _WORD))


def _folded(word: Value, bits: int) -> Value:
    return op.BitwiseXor(word, op.Div(word, 2**bits))


def _rotated(word: Value, bits: int) -> Value:
    """The low 32 bits, rotated to the left. Bits above them are left over in the result."""
    word = _low(word)
    return word * (1 << bits) + op.Div(word, 1 << (32 - bits))


def _bytes_of(words: Value) -> Value:
    return op.BitwiseAnd(op.Div(words[:, None], 256 ** np.arange(4)), 255)
