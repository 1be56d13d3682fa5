"""Access to protobuf fields by number, for messages whose schema is not compiled into vbd."""

import math
import struct

from google.protobuf.empty_pb2 import Empty  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from google.protobuf.unknown_fields import UnknownFieldSet  # type: ignore[import-untyped]

_VARINT = 0
_FIXED64 = 1
_LENGTH_DELIMITED = 2
_FIXED32 = 5


class Message:
    """A decoded message. Absent or malformed `data` gives a message in which every number is NaN."""

    def __init__(self, data: bytes | None) -> None:
        try:
            fields = None if data is None else UnknownFieldSet(Empty.FromString(data))
        except DecodeError:
            fields = None
        self.is_present = fields is not None
        self._fields = {field.field_number: (field.wire_type, field.data) for field in fields or ()}

    def get_message(self, *path: int) -> "Message":
        """Return the nested message at a path of field numbers."""
        wire_type, data = self._fields.get(path[0], (None, None))
        message = Message(data if wire_type == _LENGTH_DELIMITED else None)
        return message.get_message(*path[1:]) if path[1:] else message

    def get_number(self, field_number: int) -> float:
        """Return a signed integer, float or double. An omitted field is 0, the proto3 default."""
        if not self.is_present:
            return math.nan
        wire_type, data = self._fields.get(field_number, (_VARINT, 0))
        if wire_type == _VARINT:
            return float(int.from_bytes(data.to_bytes(8), signed=True))
        if wire_type == _FIXED64:
            return float(struct.unpack(">d", data.to_bytes(8))[0])
        if wire_type == _FIXED32:
            return float(struct.unpack(">f", data.to_bytes(4))[0])
        return math.nan
