"""The review video: every frame, downscaled, with the boxes of the tubes drawn on it."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import av
import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.boxes import RgbImage
from vbd.drone.media.images import compute_resampled_size, resample_image
from vbd.drone.media.video import Video
from vbd.errors import InvalidFileError

_LONG_SIDE_PX = 1280
_PLACEHOLDER_GRAY = 128
_TICKS_PER_SECOND = 90_000
_TRACK_COLORS = ("#ffe119", "#42d4f4", "#f032e6", "#bfef45", "#f58231", "#ffffff")


@dataclass(frozen=True)
class ReviewClip:
    """A segment of the review video. Each box's `label` is its caption, and its `track_id` selects its color."""

    video: Video
    frames: range
    boxes: Sequence[BoxAnnotation]

    def encode(self) -> tuple[bytes, str]:
        """Return raw H.264, which can be concatenated, and the first decoding error or an empty string."""
        errors: list[str] = []
        factor = min(1, _LONG_SIDE_PX / max(self.video.size_wh))
        width, height = (side - side % 2 for side in compute_resampled_size(self.video.size_wh, factor))
        boxes_by_frame = defaultdict(list)
        for box in self.boxes:
            boxes_by_frame[box.frame].append(box)
        buffer = io.BytesIO()
        with av.open(buffer, "w", format="h264") as container:
            options = {"preset": "veryfast", "crf": "27", "bf": "0", "threads": "1"}
            stream = container.add_stream("h264", Fraction(self.video.fps).limit_denominator(1001), options=options)
            stream.codec_context.width = width
            stream.codec_context.height = height
            for frame, image in self._read_frames(errors):
                canvas = Image.fromarray(resample_image(image, factor)[:height, :width])
                _draw_boxes(canvas, boxes_by_frame[frame], factor)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(canvas), "rgb24")))
            container.mux(stream.encode())
        return buffer.getvalue(), next(iter(errors), "")

    def _read_frames(self, errors: list[str]) -> Iterator[tuple[int, RgbImage]]:
        """Yield every frame. From a damaged frame to the next keyframe, yield gray frames and append to `errors`."""
        width, height = self.video.size_wh
        for frame_group in self.video.group_by_keyframe(self.frames):
            decoded_count = 0
            try:
                for frame, image in self.video.read_frames(frame_group):
                    decoded_count += 1
                    yield frame, image
            except InvalidFileError as error:
                errors.append(error.skipped.reason)
                placeholder = np.full((height, width, 3), _PLACEHOLDER_GRAY, np.uint8)
                yield from ((frame, placeholder) for frame in frame_group[decoded_count:])


def concatenate_clips(clips: Iterable[bytes], times_s: Sequence[float]) -> bytes:
    """Mux raw H.264 clips into an MP4 with the frame timestamps `times_s`, which match the source video."""
    buffer = io.BytesIO()
    with (
        av.open(io.BytesIO(b"".join(clips)), "r", format="h264") as source,
        av.open(buffer, "w", format="mp4") as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet, time_s in zip(source.demux(video=0), times_s, strict=False):
            packet.stream = stream
            packet.time_base = Fraction(1, _TICKS_PER_SECOND)
            packet.pts = packet.dts = round(time_s * _TICKS_PER_SECOND)
            packet.duration = round(_TICKS_PER_SECOND * (times_s[-1] - times_s[0]) / max(len(times_s) - 1, 1))
            target.mux(packet)
    return buffer.getvalue()


def _draw_boxes(image: Image.Image, boxes: Sequence[BoxAnnotation], scale_factor: float) -> None:
    draw = ImageDraw.Draw(image)
    for box in boxes:
        left, top, right, bottom = (edge * scale_factor for edge in box.xyxy)
        color = _TRACK_COLORS[(box.track_id or 0) % len(_TRACK_COLORS)]
        draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), outline=color, width=2)
        draw.text((left - 2, max(top - 21, 0)), box.label, color, _load_font(), stroke_width=2, stroke_fill="black")


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(findfont("DejaVu Sans")), 14)
