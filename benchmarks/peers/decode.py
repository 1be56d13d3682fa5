"""Decode every frame on all cores, and do nothing."""

import av
from task import task, write_result

with av.open(task.video) as video:
    video.streams.video[0].codec_context.thread_type = "AUTO"
    write_result(frames=sum(1 for _ in video.decode(video=0)))
