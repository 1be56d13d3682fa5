"""Review videos: a scan's input videos with their tubes drawn on them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.export.review_video import ReviewClip, concatenate_clips
from vbd.drone.export.track_annotations import InputTracks
from vbd.drone.geolocation.survey import GeolocatedTube
from vbd.drone.media.video import Video
from vbd.drone.odometry import frame_sampling
from vbd.errors import Skipped
from vbd.io.files import write_file
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs, prune_array_files
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.shard_files import encode_read_errors, read_encoded_images, read_error_reasons
from vbd.workflows.drone.inference.workers import ThreadPoolWorker

_BASE_FRAMES_PER_CLIP = 4
_CLIPS_PER_SHARD = 8


def write_review_videos(
    job: Job, inputs: Sequence[InputTracks], site_id_by_tube: Mapping[GeolocatedTube, int], digests: Mapping[str, str]
) -> None:
    """Write `review/NAME.mp4` for each video, and list in the summary those with frames that cannot be decoded."""
    plans = [
        (input_tracks.name, video, _plan_review_shards(video, input_tracks, site_id_by_tube, digests))
        for input_tracks in inputs
        if (video := input_tracks.video)
    ]
    if not plans:
        job.summary.notes.append("--review-video needs a video")
        return
    results = job.run_shards(
        "review", [shard for *_, shards in plans for shard in shards], _ClipEncoder, replace(job.workers, use_gpu=False)
    )
    files = {shard.key: file for shard, file in results}
    for name, video, shards in plans:
        if all(shard.key in files for shard in shards):
            clips = [clip for shard in shards for clip in read_encoded_images(files[shard.key])]
            write_file(
                job.staging_directory / "review" / f"{name}.mp4",
                concatenate_clips(clips, video.times_s.tolist()),
            )
            errors = [error for shard in shards for error in read_error_reasons(files[shard.key]) if error]
            if errors:
                reason = f"its review video has gray frames, because {errors[0]}"
                job.summary.skipped.append(Skipped(str(video.path), reason))
    job.post_commit_callbacks.append(partial(prune_array_files, job.work_directory / "review", list(files.values())))


def _plan_review_shards(
    video: Video, input_tracks: InputTracks, site_id_by_tube: Mapping[GeolocatedTube, int], digests: Mapping[str, str]
) -> list[Shard[list[ReviewClip]]]:
    boxes_by_frame = defaultdict(list)
    for track in input_tracks.tracks:
        site_id = site_id_by_tube[track.geolocated_tube]
        tube = track.geolocated_tube.tube
        for box in track.boxes:
            boxes_by_frame[box.frame].append(
                BoxAnnotation(f"{site_id} {box.label} {tube.score:.2f}", box.xyxy, box.frame, tube.label)
            )
    starts = frame_sampling.select_base_frames(video)[:-1:_BASE_FRAMES_PER_CLIP] or [0]
    frame_ranges = [range(*bounds) for bounds in pairwise([*starts, video.frame_count])]
    clips = [
        ReviewClip(video, frames, [box for frame in frames for box in boxes_by_frame[frame]]) for frames in frame_ranges
    ]
    shards = []
    for start in range(0, len(clips), _CLIPS_PER_SHARD):
        shard_clips = clips[start : start + _CLIPS_PER_SHARD]
        description = f"the review of frames {shard_clips[0].frames[0]} to {shard_clips[-1].frames[-1]}"
        key = compute_cache_key(digests[str(video.path)], description, [clip.boxes for clip in shard_clips])
        shards.append(Shard(str(video.path), description, key, shard_clips))
    return shards


class _ClipEncoder(ThreadPoolWorker):
    def __call__(self, task: Sequence[ReviewClip]) -> ArrayDict:
        clips, errors = zip(*self.executor.map(ReviewClip.encode, task), strict=True)
        return add_prefix("pictures/", pack_blobs(list(clips))) | encode_read_errors(errors)
