import io

import av
import numpy as np

from tests.helpers.videos import corrupt_frame, decode_frame_index, make_indexed_frame, write_video
from vbd.drone.export.review_video import ReviewClip, concatenate_clips
from vbd.drone.media.video import open_video


def test_damaged_frame_is_gray_until_the_next_keyframe(tmp_directory):
    path = write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(36)))
    corrupt_frame(path, 17)
    video = open_video(path)
    clip, error = ReviewClip(video, range(36), []).encode()
    with av.open(io.BytesIO(concatenate_clips([clip], video.times_s.tolist()))) as container:
        images = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert [decode_frame_index(image) for image in images[:17] + images[24:]] == [*range(17), *range(24, 36)]
    assert abs(np.array(images[17:24], int) - 128).max() < 16
    assert "copy" in error
