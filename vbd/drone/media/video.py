"""Video indexing and frame-accurate random access."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import groupby

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from upath import UPath

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import RgbImage
from vbd.drone.media.frame_source import FrameReference
from vbd.errors import InvalidFileError
from vbd.io.range_reader import RangedFile

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4"})
MAX_FRAME_SIDE_PX = 8192
_FORMAT_WHITELIST = "mov,avi,matroska"
"""A playlist with a video's suffix would otherwise make FFmpeg open other files and URLs."""
_NO_PROBE_OPTIONS = {"skip_frame": "all"}
"""Opening a file otherwise decodes its first frames, at several times the cost of a keyframe."""
_MAX_REORDER_DEPTH = 16
"""H.264 and HEVC delay at most this many frames."""
_MAX_SAMPLE_BYTES = 1 << 18
_READ_CONCURRENCY = 16


@dataclass(frozen=True)
class Video:
    """The index of a video. Frames are numbered from 0, in presentation order and display orientation.

    `keyframe_dts` are the keyframes' decoding timestamps, in the stream's time base. `is_truncated` is set if the file
    ends early.
    """

    path: UPath
    size_wh: tuple[int, int]
    quarter_turns: int
    times_s: FloatArray
    keyframes: IntArray
    keyframe_dts: IntArray
    reorder_depth: int
    is_mp4: bool
    is_truncated: bool

    @property
    def frame_count(self) -> int:
        return len(self.times_s)

    @property
    def fps(self) -> float:
        return (self.frame_count - 1) / float(self.times_s[-1]) if self.times_s[-1] else 1.0

    @property
    def duration_s(self) -> float:
        return self.frame_count / self.fps

    def get_frame_reference(self, frame_index: int) -> FrameReference:
        return FrameReference(self.path, frame_index, round(float(self.times_s[frame_index]), 2))

    def read_creation_date(self) -> date | None:
        timestamp = read_creation_timestamp(self.path)
        return datetime.fromtimestamp(timestamp, UTC).date() if timestamp else None

    def find_keyframe_index(self, frame_index: int) -> int:
        """Return the index in `keyframes` of the keyframe from which `frame_index` is decoded."""
        return max(int(np.searchsorted(self.keyframes, frame_index, side="right")) - 1, 0)

    def group_by_keyframe(self, frame_indices: Sequence[int]) -> list[list[int]]:
        """Split ascending `frame_indices` by group of pictures (GOP), so that each can be decoded independently."""
        return [list(group) for _, group in groupby(frame_indices, self.find_keyframe_index)]

    def read_frames(self, frame_indices: Sequence[int]) -> Iterator[tuple[int, RgbImage]]:
        """Yield the index and RGB image of each of the ascending `frame_indices`, decoding only what they need.

        Raises `InvalidFileError` if a frame is corrupt.
        """
        # In other containers than MP4, FFmpeg must probe to compute the timestamps of reordered frames.
        can_skip_probe = not self.reorder_depth or self.is_mp4
        with _open_container(self.path, _NO_PROBE_OPTIONS if can_skip_probe else {}) as (container, file):
            stream = _select_video_stream(container, self.path)
            stream.codec_context.reorder_depth = self.reorder_depth
            stream.codec_context.thread_count = 1  # Callers decode several GOPs in parallel, which scales better.
            for group in self.group_by_keyframe(frame_indices):
                pending_indices = set(group)
                keyframe_index = self.find_keyframe_index(group[0])
                file.expected_range = self._get_byte_range(stream, keyframe_index, group[-1])
                for frame_index, frame in self._decode_frames(container, stream, keyframe_index, group[-1]):
                    if frame_index in pending_indices:
                        if frame.is_corrupt:
                            break
                        pending_indices.remove(frame_index)
                        pixels = frame.reformat(format="rgb24", threads=1).to_ndarray()
                        yield frame_index, np.ascontiguousarray(np.rot90(pixels, self.quarter_turns), np.uint8)
                    if not pending_indices:
                        break
                if pending_indices:
                    raise InvalidFileError(
                        self.path, f"frame {min(pending_indices)} is damaged; copy the file from the drone again"
                    )

    def _get_byte_range(self, stream: av.VideoStream, keyframe_index: int, last_frame: int) -> range:
        """Return the bytes needed to decode up to `last_frame`. Only MP4 indexes byte offsets; others give none."""
        if not self.is_mp4:
            return range(0)
        first_entry = stream.index_entries.search_timestamp(int(self.keyframe_dts[keyframe_index]))
        frame_count = last_frame - int(self.keyframes[keyframe_index]) + 1
        reorder_margin = self.reorder_depth + 1 if frame_count > 1 else 0
        entries = stream.index_entries[first_entry : first_entry + frame_count + reorder_margin]
        return range(entries[0].pos, entries[-1].pos + entries[-1].size) if entries else range(0)

    def _decode_frames(
        self, container: InputContainer, stream: av.VideoStream, keyframe_index: int, last_frame: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        frame_index = int(self.keyframes[keyframe_index])
        start_dts = int(self.keyframe_dts[keyframe_index])
        reorder_margin = _MAX_REORDER_DEPTH if self.reorder_depth and last_frame > frame_index else 0
        remaining_packets = last_frame - frame_index + 1 + reorder_margin
        frame_index = max(frame_index, 0)  # The decoder drops the leading frames that an edit list hides.
        container.seek(start_dts, stream=stream, backward=True)
        first_packet = None
        for packet in container.demux(stream):
            if first_packet is None:
                if packet.size and (_get_decode_timestamp(packet) < start_dts or not packet.is_keyframe):
                    continue
                first_packet = packet
            remaining_packets -= 1
            frames = stream.decode(packet)
            if remaining_packets == 0 and packet.size:
                frames += stream.decode(None)  # Flush the decoder.
            for frame in frames:
                # Frames stored after a keyframe but presented before it belong to the previous GOP.
                if frame.pts is None or first_packet.pts is None or frame.pts >= first_packet.pts:
                    yield frame_index, frame
                    frame_index += 1
            if remaining_packets == 0:
                return


@dataclass(frozen=True)
class DataTrack:
    """The index of an MP4 timed metadata track: the time of each sample on the video's clock, and its byte range."""

    path: UPath
    times_s: FloatArray
    byte_ranges: Sequence[tuple[int, int]]

    def read_sample(self, index: int) -> bytes:
        return bytes(self.path.fs.cat_file(self.path.path, *self.byte_ranges[index]))

    def read_samples(self, interval_s: float) -> list[tuple[float, bytes]]:
        """Return the time and data of the first sample in each interval, and of the last sample."""
        _, first_indices = np.unique(self.times_s // interval_s, return_index=True)
        indices = sorted({0, *first_indices.tolist(), len(self.times_s) - 1})
        with ThreadPoolExecutor(_READ_CONCURRENCY) as executor:
            return list(zip(self.times_s[indices].tolist(), executor.map(self.read_sample, indices), strict=True))


def open_video(path: UPath) -> Video:
    """Index the frames of a video. Raises `InvalidFileError` if it is unreadable, has no frame or is too large."""
    with _open_container(path, _NO_PROBE_OPTIONS) as (container, _):
        stream = _select_video_stream(container, path)
        # For these codecs in MP4, the header states whether frames are reordered.
        is_mp4 = "mov" in container.format.name
        can_skip_probe = is_mp4 and stream.frames and stream.codec_context.name in ("h264", "hevc")
    with _open_container(path, _NO_PROBE_OPTIONS if can_skip_probe else {}) as (container, _):
        stream = _select_video_stream(container, path)
        coded_wh = (stream.codec_context.width, stream.codec_context.height)
        if max(coded_wh) > MAX_FRAME_SIDE_PX:
            raise InvalidFileError(
                path, f"its frames have {max(coded_wh)} px a side, over the limit of {MAX_FRAME_SIDE_PX}"
            )
        reorder_depth = stream.codec_context.reorder_depth
        pts, dts, is_keyframe, is_hidden, is_truncated = _index_packets(path, container, stream)
        visible_pts = np.sort(pts[~is_hidden])
        if not len(visible_pts) or not is_keyframe.any():
            raise InvalidFileError(path, "has no complete frame; copy the file from the drone again")
        container.seek(int(dts[is_keyframe][0]), stream=stream)
        first_frame = next(container.decode(stream), None)
        if first_frame is None:
            raise InvalidFileError(path, "its first frame cannot be decoded; copy the file from the drone again")
        quarter_turns = round(first_frame.rotation / 90) % 4
        return Video(
            path=path,
            size_wh=(coded_wh[1], coded_wh[0]) if quarter_turns % 2 else coded_wh,
            quarter_turns=quarter_turns,
            times_s=(visible_pts - visible_pts[0]) * float(stream.time_base or 1),
            keyframes=np.searchsorted(np.sort(pts), pts[is_keyframe]) - np.sum(pts < visible_pts[0]),
            keyframe_dts=dts[is_keyframe],
            reorder_depth=reorder_depth,
            is_mp4=is_mp4,
            is_truncated=is_truncated,
        )


def read_embedded_subtitles(path: UPath) -> list[tuple[float, str]]:
    """Return the time in seconds and the text of each cue of the first subtitle stream."""
    with _open_container(path, _NO_PROBE_OPTIONS) as (container, _):
        if not container.streams.subtitles:
            return []
        stream = container.streams.subtitles[0]
        video_stream = container.streams.video[0]
        _discard_other_streams(container, stream.index)
        start_s = float((video_stream.start_time or 0) * (video_stream.time_base or 1))
        # MP4's timed text begins with its own length.
        prefix_length = 2 if stream.codec_context and stream.codec_context.name == "mov_text" else 0
        return [
            (float(packet.pts * packet.time_base) - start_s, bytes(packet)[prefix_length:].decode(errors="replace"))
            for packet in container.demux(stream)
            if packet.pts is not None and packet.time_base
        ]


def list_data_tracks(path: UPath) -> list[DataTrack]:
    """Return the non-empty timed metadata tracks. No sample is read."""
    tracks = []
    with _open_container(path, _NO_PROBE_OPTIONS) as (container, file):
        video_stream = _select_video_stream(container, path)
        start_s = float((video_stream.start_time or 0) * (video_stream.time_base or 1))
        for stream in container.streams.data:
            entries = [
                entry
                for entry in stream.index_entries
                if 0 < entry.size <= _MAX_SAMPLE_BYTES and 0 <= entry.pos <= file.size - entry.size
            ]
            if entries and stream.time_base:
                times_s = np.array([entry.timestamp for entry in entries]) * float(stream.time_base) - start_s
                tracks.append(DataTrack(path, times_s, [(entry.pos, entry.pos + entry.size) for entry in entries]))
    return tracks


def read_creation_timestamp(path: UPath) -> float | None:
    """Return the container's `creation_time` as POSIX time, or None if it has no valid one."""
    with _open_container(path, _NO_PROBE_OPTIONS) as (container, _):
        text = container.metadata.get("creation_time", "")
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _index_packets(
    path: UPath, container: InputContainer, stream: av.VideoStream
) -> tuple[IntArray, IntArray, BoolArray, BoolArray, bool]:
    """Return the PTS, DTS, keyframe flag and edit-list discard flag of each complete packet, and a truncation flag."""
    entries = list(stream.index_entries) if "mov" in container.format.name else []
    complete_entries = [entry for entry in entries if entry.pos + entry.size <= (container.size or math.inf)]
    is_truncated = len(complete_entries) < len(entries)
    # An MP4's header lists every frame, which avoids reading gigabytes.
    if entries and not stream.codec_context.reorder_depth:
        rows = [(entry.timestamp, entry.timestamp, entry.is_keyframe, entry.is_discard) for entry in complete_entries]
    elif entries:
        # FFmpeg gives the PTS of reordered frames only while demuxing, but does not need the packet contents.
        with _open_container(path, _NO_PROBE_OPTIONS | {"fflags": "+noparse"}) as (unparsed_container, file):
            file.is_blank = True
            rows, _ = _demux_packets(unparsed_container, _select_video_stream(unparsed_container, path))
    else:
        rows, is_truncated = _demux_packets(container, stream)
        if rows and container.duration and "matroska" in container.format.name:
            is_truncated |= container.duration / av.time_base - max(rows)[0] * float(stream.time_base or 1) > 1
    table = np.array(rows, np.int64).reshape(-1, 4)
    table = table[np.cumsum(table[:, 2]) > 0]
    return table[:, 0], table[:, 1], table[:, 2] > 0, table[:, 3] > 0, is_truncated


def _demux_packets(container: InputContainer, stream: av.VideoStream) -> tuple[list[tuple[int, int, bool, bool]], bool]:
    rows = []
    is_truncated = False
    for packet in container.demux(stream):
        is_truncated |= packet.is_corrupt
        if packet.size and not packet.is_corrupt:
            pts = _get_decode_timestamp(packet) if packet.pts is None else packet.pts
            rows.append((pts, _get_decode_timestamp(packet), packet.is_keyframe, packet.is_discard))
    return rows, is_truncated


def _get_decode_timestamp(packet: "av.Packet[av.VideoStream]") -> int:
    return (packet.pts or 0) if packet.dts is None else packet.dts


@contextmanager
def _open_container(
    path: UPath, options: Mapping[str, str] | None = None
) -> Iterator[tuple[InputContainer, RangedFile]]:
    try:
        file = RangedFile(path)
        if not file.size:
            raise InvalidFileError(path, "is empty; copy it from the drone again")
        options = {"format_whitelist": _FORMAT_WHITELIST, **(options or {})}
        with av.open(file, "r", options=options) as container:
            yield container, file
    except av.FFmpegError as error:
        raise InvalidFileError(
            path, f"is not a valid MP4, MOV, AVI or MKV video ({error.strerror}); copy it from the drone again"
        ) from error
    except (FileNotFoundError, PermissionError) as error:
        raise InvalidFileError(path, f"cannot be read ({error.strerror})") from error


def _select_video_stream(container: InputContainer, path: UPath) -> av.VideoStream:
    """Return the widest video stream and discard the other streams. DJI files also contain a preview."""
    streams = [stream for stream in container.streams.video if stream.codec_context]
    if not streams:
        raise InvalidFileError(path, "has no video stream that FFmpeg can decode")
    stream = max(streams, key=lambda stream: (stream.frames != 1, stream.codec_context.width))
    _discard_other_streams(container, stream.index)
    return stream


def _discard_other_streams(container: InputContainer, stream_index: int) -> None:
    for stream in container.streams:
        if stream.index != stream_index:
            stream.discard = Discard.all
