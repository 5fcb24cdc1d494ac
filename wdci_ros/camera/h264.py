"""Detects lost H.264 packets, which FFmpeg conceals with a wrong picture and no error.

The syntax is that of ITU-T H.264, clauses 7.3.2.1.1 and 7.3.3.
"""

import re

_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETERS = 1, 5, 7
_HIGH_PROFILES = (100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135)
_UNIT_START = re.compile(b"\0\0\1")
_HEADER_BYTES = 32


class _BitReader:
    def __init__(self, payload: bytes) -> None:
        unescaped = payload.replace(b"\0\0\3", b"\0\0")
        self._bits = "".join(f"{byte:08b}" for byte in unescaped)

    def read_bits(self, count: int) -> int:
        bits, self._bits = self._bits[:count], self._bits[count:]
        return int(bits or "0", 2)

    def read_golomb(self) -> int:
        zero_count = len(self._bits) - len(self._bits.lstrip("0"))
        return self.read_bits(2 * zero_count + 1) - 1


class ReferenceChecker:
    """Follows `frame_num`, which counts the reference frames since the last key frame."""

    def __init__(self) -> None:
        self._number_bits = 0  # 0 until a sequence header gives it
        self._last_number: int | None = None
        self._is_broken = False

    def is_decodable(self, packet: bytes) -> bool:
        """False from a lost reference frame until the next key frame."""
        for start in _UNIT_START.finditer(packet):
            header, *payload = packet[start.end() : start.end() + _HEADER_BYTES] or b"\0"
            unit_type, reader = header & 31, _BitReader(bytes(payload))
            if unit_type in (_SEQUENCE_PARAMETERS, _IDR_SLICE):
                self._last_number, self._is_broken = None, False
            if unit_type == _SEQUENCE_PARAMETERS:
                self._number_bits = _read_number_bits(reader)
            elif unit_type in (_SLICE, _IDR_SLICE):
                self._check_slice(reader, is_reference=bool(header >> 5))
                break
        return not self._is_broken

    def _check_slice(self, reader: _BitReader, is_reference: bool) -> None:
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            reader.read_golomb()
        number = reader.read_bits(self._number_bits)
        if self._last_number is not None:
            self._is_broken |= (number - self._last_number) % 2**self._number_bits > 1
        if is_reference:
            self._last_number = number


def _read_number_bits(reader: _BitReader) -> int:
    """0, which turns the check off, for the rare streams with scaling lists or separate planes."""
    profile = reader.read_bits(24) >> 16
    reader.read_golomb()  # seq_parameter_set_id
    if profile in _HIGH_PROFILES:
        if reader.read_golomb() == 3 and reader.read_bits(1):
            return 0
        for _ in ("bit_depth_luma", "bit_depth_chroma"):
            reader.read_golomb()
        if reader.read_bits(2) & 1:
            return 0
    return min(reader.read_golomb() + 4, 16)
