"""The camera trajectory from image motion alone, by dead reckoning."""

from dataclasses import dataclass, replace

import numpy as np

from vbd.arrays import ArrayTable, BoolArray, IntArray
from vbd.drone.boxes import Boxes, ComplexPoints
from vbd.drone.camera.pinhole import Cameras, xy_to_complex
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.odometry.frame_sampling import MIN_SHARPNESS_RATIO

# Voting on the velocity of a step that failed to register.
_NEIGHBOR_COUNT = 4
_NEIGHBOR_WEIGHT_DECAY = 0.9
_MAX_BOXES_PER_FRAME = 24
_MAX_LOG_SIZE_RATIO = 0.35
_MAX_DISPLACEMENT = 0.8
"""In camera heights between two sampled frames. Beyond it, they do not overlap."""
_RELATIVE_TOLERANCE = 0.06
_ABSOLUTE_TOLERANCE = 0.005
"""In camera heights per step."""
_MEASURED_VOTE_COUNT = 3
_MIN_SUPPORT = 2.2
"""A candidate votes for itself, and two may agree by chance."""


@dataclass(frozen=True)
class Trajectory(ArrayTable):
    """A pose per sampled frame. The ground point z is at `position + heading * z` in the first frame's coordinates.

    `is_measured` is true where the step to the next frame comes from image registration.
    """

    position: ComplexPoints
    heading: ComplexPoints
    is_measured: BoolArray

    @classmethod
    def from_sampled_frames(cls, sampled_frames: SampledFrames, cameras: Cameras, boxes: Boxes) -> "Trajectory":
        """Compose the frame-to-frame transforms. Missing ones are estimated from `boxes`."""
        is_measured = np.isfinite(sampled_frames.translation)
        if not is_measured[:-1].all():
            sampled_frames = _fill_missing_motion(sampled_frames, cameras, boxes)
        heading = np.concatenate([[1], np.cumprod(1 / sampled_frames.rotation_scale[:-1])])
        position = np.concatenate([[0], np.cumsum(-heading[1:] * sampled_frames.translation[:-1])])
        return cls(position, heading, is_measured)

    def interpolate_motion(self, sampled_frames: SampledFrames, frames: IntArray) -> SampledFrames:
        """Add `frames` to the `sampled_frames` of this trajectory, assuming uniform motion between samples."""
        all_frames = np.union1d(sampled_frames.frame, frames)
        log_heading = np.log(abs(self.heading)) + 1j * np.unwrap(np.angle(self.heading))
        heading = np.exp(np.interp(all_frames, sampled_frames.frame, log_heading))
        step = np.diff(np.interp(all_frames, sampled_frames.frame, self.position))
        previous_indices = (np.searchsorted(sampled_frames.frame, all_frames, side="right") - 1).clip(0)
        is_measured = self.is_measured[previous_indices]
        return SampledFrames(
            frame=all_frames,
            sharpness=sampled_frames.sharpness[previous_indices],
            rotation_scale=np.where(is_measured, np.append(heading[:-1] / heading[1:], np.nan), np.nan),
            translation=np.where(is_measured, np.append(-step / heading[1:], np.nan), np.nan),
            phase_shift_px=np.full(len(all_frames), complex(np.nan)),
        )


def get_sharp_frame_mask(sampled_frames: SampledFrames) -> BoolArray:
    """Return which frames are not blurred. Only in those is a missed detection evidence against an object."""
    padded = np.pad(sampled_frames.sharpness, 1, mode="edge")
    return sampled_frames.sharpness >= MIN_SHARPNESS_RATIO * np.maximum(padded[:-2], padded[2:])


def _fill_missing_motion(sampled_frames: SampledFrames, cameras: Cameras, boxes: Boxes) -> SampledFrames:
    """Where registration failed, estimate the translation by kernel voting among pairs of similar boxes.

    Each pair of boxes in consecutive frames is a candidate velocity. The true one has the support of many pairs, in
    neighboring steps too. Without enough support, the velocity is interpolated from the known steps.
    """
    frame_gaps = np.diff(sampled_frames.frame)
    ranked_boxes = boxes[np.lexsort((-boxes.score, boxes.frame))]
    starts = np.searchsorted(ranked_boxes.frame, sampled_frames.frame)
    stops = np.searchsorted(ranked_boxes.frame, sampled_frames.frame, side="right")

    def compute_votes(step: int) -> ComplexPoints:
        if np.isfinite(sampled_frames.translation[step]):
            return np.full(_MEASURED_VOTE_COUNT, sampled_frames.translation[step] / frame_gaps[step])
        before, after = (ranked_boxes[starts[i] : stops[i]][:_MAX_BOXES_PER_FRAME] for i in (step, step + 1))
        points_before = cameras[[step]].unproject_to_ground(xy_to_complex(before.centers_xy))
        points_after = cameras[[step + 1]].unproject_to_ground(xy_to_complex(after.centers_xy))
        displacement = points_after - points_before[:, None]
        log_size_ratio = abs(np.log(before.sizes_wh[:, None] / after.sizes_wh)).max(axis=2)
        is_similar = (before.label[:, None] == after.label) & (log_size_ratio < _MAX_LOG_SIZE_RATIO)
        result: ComplexPoints = displacement[is_similar & (abs(displacement) < _MAX_DISPLACEMENT)] / frame_gaps[step]
        return result

    votes = [compute_votes(step) for step in range(len(frame_gaps))]
    velocity = sampled_frames.translation[:-1] / frame_gaps
    for step in np.flatnonzero(np.isnan(velocity)).tolist():
        neighbors = range(max(step - _NEIGHBOR_COUNT, 0), min(step + _NEIGHBOR_COUNT + 1, len(votes)))
        candidates = np.concatenate([votes[neighbor] for neighbor in neighbors if abs(neighbor - step) <= 1])
        tolerance = _RELATIVE_TOLERANCE * abs(candidates) + _ABSOLUTE_TOLERANCE / frame_gaps[step]
        support = np.zeros(len(candidates))
        for neighbor in neighbors:
            kernel = np.exp(-0.5 * (abs(candidates[:, None] - votes[neighbor]) / tolerance[:, None]) ** 2)
            support += np.sqrt(kernel.sum(axis=1)) * _NEIGHBOR_WEIGHT_DECAY ** abs(neighbor - step)
        if support.max(initial=0) >= _MIN_SUPPORT:
            best_index = support.argmax()
            inliers = votes[step][abs(votes[step] - candidates[best_index]) < 3 * tolerance[best_index]]
            if len(inliers) > 2:
                velocity[step] = complex(np.median(inliers.real), np.median(inliers.imag))
            else:
                velocity[step] = candidates[best_index]
    is_known = np.isfinite(velocity)
    start_frames = sampled_frames.frame[:-1]
    filled_velocity = np.interp(start_frames, start_frames[is_known], velocity[is_known]) if is_known.any() else 0j
    return replace(
        sampled_frames,
        rotation_scale=np.where(np.isnan(sampled_frames.rotation_scale), 1, sampled_frames.rotation_scale),
        translation=np.append(filled_velocity * frame_gaps, np.nan),
    )
