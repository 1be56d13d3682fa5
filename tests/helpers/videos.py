"""Videos whose frames encode their own index."""

from fractions import Fraction

import av
import numpy as np

BITS = 8


def make_indexed_frame(index, size_wh=(128, 64)):
    """Return an image whose eight stripes encode `index` in binary. A red square marks the top left corner."""
    stripes = np.repeat([220 * (index >> bit & 1) + 16 for bit in range(BITS)], size_wh[0] // BITS)
    image = np.tile(stripes.astype(np.uint8)[None, :, None], (size_wh[1], 1, 3))
    image[:16, :16] = (255, 0, 0)
    return image


def decode_frame_index(image):
    row = image[-8, image.shape[1] // BITS // 2 :: image.shape[1] // BITS, 1]
    return sum(1 << bit for bit, value in enumerate(row) if value > 128)


def write_video(
    path,
    images,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    options=None,
    timestamps=None,
    rotation=0,
    audio=False,
    muxer_options=None,
    metadata=None,
):
    """Encode `images` at 24 frames per second. `timestamps` are in units of 1/24 s."""
    images = list(images)
    with av.open(str(path), "w", options=muxer_options or {}) as container:
        container.metadata.update(metadata or {})
        audio_stream = container.add_stream("aac", 8000) if audio else None
        stream = container.add_stream(codec, 24, options={"g": "12", "bf": "0", "sc_threshold": "0"} | (options or {}))
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = index if timestamps is None else int(timestamps[index])
            frame.time_base = Fraction(1, 24)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio_stream:
            silence = av.AudioFrame.from_ndarray(np.zeros((2, 8000), np.float32), "fltp", "stereo")
            silence.sample_rate = 8000
            silence.pts = 0
            container.mux(audio_stream.encode(silence) + audio_stream.encode())
    return path


def embed_subtitles(video, texts, path):
    """Copy `video` to `path` with one cue per second, in the MP4 timed text format that DJI writes."""
    with av.open(str(video)) as source, av.open(str(path), "w") as target:
        video_stream = target.add_stream_from_template(source.streams.video[0])
        subtitle_stream = target.add_mux_stream("mov_text")
        subtitle_stream.time_base = Fraction(1, 1000)
        for second, text in enumerate(texts):
            packet = av.Packet(len(text).to_bytes(2) + text.encode())
            packet.stream = subtitle_stream
            packet.time_base = Fraction(1, 1000)
            packet.pts = 1000 * second
            packet.dts = 1000 * second
            packet.duration = 1000
            target.mux(packet)
        for packet in source.demux():
            if packet.size:
                packet.stream = video_stream
                target.mux(packet)
    return path


def corrupt_frame(path, index):
    """Overwrite the data of one frame of an MP4 file."""
    with av.open(str(path)) as container:
        entry = container.streams.video[0].index_entries[index]
        start = entry.pos
        size = entry.size
    data = bytearray(path.read_bytes())
    data[start : start + size] = b"\xff" * size
    path.write_bytes(data)
