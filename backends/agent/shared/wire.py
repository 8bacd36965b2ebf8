"""Frames on the one channel between a cockpit and an agent: a JSON message, then raw bytes."""

import json
import os
import struct
from typing import Any, Dict, List, Mapping, Tuple

Json = Dict[str, Any]  # only for data whose keys are open

# Every frame starts with the marker, so whatever a shell start-up file prints is skipped.
MARKER = b"\n\xf7pitboard\x01"
SIZES = struct.Struct(">II")
MAX_FRAME = 16 * 1024 * 1024
# Two keys of a request mean something to the channel itself.
PAYLOAD = "payload"  # bytes, which travel as the frame's raw part
LANE = "lane"  # Requests that name the same one are answered one at a time, in order.


class BadFrame(Exception):
    pass


def dumps(value: Mapping[str, object]) -> bytes:
    # As file names are encoded: Python 3.6 in the C locale then passes other scripts through intact.
    text = json.dumps(value, ensure_ascii=False, check_circular=False, separators=(",", ":"))
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # text from a config file, which this locale could not have typed
        return text.encode("utf-8", "surrogateescape")


def loads(data: bytes) -> Json:
    value = json.loads(os.fsdecode(data))
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def heading(message: Mapping[str, object], data_size: int) -> bytes:
    """All of a frame but its raw bytes."""
    text = dumps(message)
    return MARKER + SIZES.pack(len(text), data_size) + text


def frame(message: Mapping[str, object], data: bytes = b"") -> bytes:
    return heading(message, len(data)) + data


class FrameReader:
    def __init__(self) -> None:
        self._buffer = bytearray()
        # A frame whose raw part is still arriving. That is joined only once, as it may be large.
        self._message: Json = {}
        self._parts: List[bytes] = []
        self._lacking = 0

    def feed(self, chunk: bytes) -> List[Tuple[Json, bytes]]:
        frames: List[Tuple[Json, bytes]] = []
        if self._lacking:
            part, chunk = chunk[: self._lacking], chunk[self._lacking :]
            self._parts.append(part)
            self._lacking -= len(part)
            if self._lacking:
                return frames
            frames.append((self._message, b"".join(self._parts)))
            self._parts = []
        buffer = self._buffer
        buffer += chunk
        body = len(MARKER) + SIZES.size
        while True:
            start = buffer.find(MARKER)
            if start < 0:
                del buffer[: -len(MARKER)]
                return frames
            del buffer[:start]
            if len(buffer) < body:
                return frames
            text_size, data_size = SIZES.unpack_from(buffer, len(MARKER))
            if text_size + data_size > MAX_FRAME:
                raise BadFrame("a message is over the limit of {} MiB".format(MAX_FRAME >> 20))
            split, end = body + text_size, body + text_size + data_size
            if len(buffer) < split:
                return frames
            try:
                with memoryview(buffer) as view:
                    message, data = loads(bytes(view[body:split])), bytes(view[split:end])
            except (ValueError, RecursionError) as error:
                raise BadFrame("a message is malformed: {}".format(error)) from None
            del buffer[:end]
            if len(data) < data_size:
                self._message, self._parts, self._lacking = message, [data], data_size - len(data)
                return frames
            frames.append((message, data))
