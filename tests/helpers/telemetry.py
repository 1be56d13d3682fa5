"""Writers for the telemetry formats of drone manufacturers, independent of vbd's parsers."""

import math
import struct
from fractions import Fraction

import av
from PIL import ExifTags, Image

from tests.helpers.images import write_photo

ASS_HEADER = "[Script Info]\nScriptType: v4.00+\n\n[Events]\nFormat: Layer, Start, End, Style, Name, Effect, Text\n"
SKYDIO_HEADER = "Datetime (UTC),Latitude,Longitude,GPS Altitude (ft MSL),Satellites\n"


class Float32(float):
    """A number that `encode_message` writes as a protobuf float instead of a double."""


def encode_message(fields):
    """Encode {field number: value} as protobuf. A dict value is a nested message."""
    data = b""
    for field_number, value in fields.items():
        if isinstance(value, int):
            data += _encode_varint(field_number << 3) + _encode_varint(value % 2**64)
        elif isinstance(value, Float32):
            data += _encode_varint(field_number << 3 | 5) + struct.pack("<f", value)
        elif isinstance(value, float):
            data += _encode_varint(field_number << 3 | 1) + struct.pack("<d", value)
        else:
            payload = encode_message(value) if isinstance(value, dict) else value
            data += _encode_varint(field_number << 3 | 2) + _encode_varint(len(payload)) + payload
    return data


def encode_dji_sample(protocol, frame):
    return encode_message({1: {1: {1: f"dvtm_{protocol}.proto".encode()}}, 3: frame})


def build_dji_frame(lon, lat):
    """Return frame fields in the Mavic 3 layout: 35.5 m high, pitch -80°, yaw -20.5°, and 2x digital zoom."""
    position = {2: math.radians(lat), 3: math.radians(lon)}
    return {
        2: {6: {1: Float32(2)}},
        3: {4: {1: position, 2: 640_000}, 5: {1: Float32(35_500)}},
        4: {3: {1: -800, 3: -205}},
    }


def build_quaternion(yaw_deg, pitch_deg):
    yaw = math.radians(yaw_deg) / 2
    pitch = math.radians(pitch_deg) / 2
    return (
        math.cos(yaw) * math.cos(pitch),
        -math.sin(yaw) * math.sin(pitch),
        math.cos(yaw) * math.sin(pitch),
        math.sin(yaw) * math.cos(pitch),
    )


def encode_parrot_v3(lon, lat, yaw_deg, pitch_deg):
    """Return a record at 43.25 m above the ground, with a horizontal field of view of 90°."""
    record = bytearray(b"P3\x00\x11" + bytes(68))
    struct.pack_into(">3i", record, 4, round(43.25 * 2**16), round(lat * 2**22), round(lon * 2**22))
    struct.pack_into(">4h", record, 44, *(round(value * 2**14) for value in build_quaternion(yaw_deg, pitch_deg)))
    struct.pack_into(">2H", record, 60, 90 * 256, 58 * 256)
    return bytes(record)


def encode_parrot_protobuf(lon, lat, yaw_deg, pitch_deg):
    """Return a message with the same values as `encode_parrot_v3`."""
    quaternion = dict(enumerate(map(Float32, build_quaternion(yaw_deg, pitch_deg)), 1))
    return encode_message({1: {2: {1: lat, 2: lon}, 3: 43.25}, 2: {3: quaternion, 8: Float32(math.pi / 2)}})


def build_ass_log(*texts):
    events = [
        f"Dialogue: 0,0:00:{second:02}.50,0:00:{second + 1:02}.50,Default,,,{text}\n"
        for second, text in enumerate(texts)
    ]
    return ASS_HEADER + "".join(events)


def build_skydio_log(duration_s):
    """Return a log that starts at 13:00:00.25 UTC and moves 0.00001° east per second."""
    rows = [
        f"2024-03-05T13:00:{second:02}.250000+00:00,-22.9,{-47 + second / 1e5:.6f},2100.5,18\n"
        for second in range(duration_s)
    ]
    return SKYDIO_HEADER + "".join(rows)


def remux_video(video, path, *, samples=(), sample_entry=b"djmd", creation_time=None):
    """Copy `video` to `path`, adding a creation time or a data track with 24 `samples` per second."""
    with av.open(str(video)) as source, av.open(str(path), "w") as target:
        if creation_time:
            target.metadata["creation_time"] = creation_time
        video_stream = target.add_stream_from_template(source.streams.video[0])
        if samples:
            track = target.add_data_stream("bin_data")
            track.time_base = Fraction(1, 24)
        for index, sample in enumerate(samples):
            packet = av.Packet(sample)
            packet.stream = track
            packet.time_base = Fraction(1, 24)
            packet.pts = index
            packet.dts = index
            packet.duration = 1
            target.mux(packet)
        for packet in source.demux():
            if packet.size:
                packet.stream = video_stream
                target.mux(packet)
    # FFmpeg writes data tracks only with GoPro's sample entry type.
    path.write_bytes(path.read_bytes().replace(b"gpmd", sample_entry))
    return path


def write_photo_with_xmp(path, pixels, packet):
    write_photo(path, pixels, -47.06, -22.9)
    with Image.open(str(path)) as image:
        exif = image.getexif()
        exif.get_ifd(ExifTags.IFD.GPSInfo)
        Image.fromarray(pixels).save(str(path), exif=exif, xmp=packet.encode())
    return path


def _encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
