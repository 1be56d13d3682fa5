"""Notes on what a scan assumed or corrected in each input, and on what it could not scale or geolocate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from vbd.drone.detection.model_card import DroneCard
from vbd.drone.geolocation.survey import Survey
from vbd.drone.odometry.pose_estimation import MAX_FIX_GAP_S
from vbd.errors import Skipped


def list_survey_notes(surveys: Iterable[Survey], card: DroneCard) -> Iterator[str]:
    """List one note per input and condition. Counts are summed over the surveys of an input."""
    counts: Counter[tuple[str, str]] = Counter()
    for survey in surveys:
        for template, count in survey.count_conditions(card.working_resolution):
            counts[survey.footage.source.path.name, template] += count
    return (f"{name} {template.format(count)}" for (name, template), count in counts.items() if count)


def list_unreliable_inputs(surveys: Iterable[Survey], card: DroneCard) -> Iterator[Skipped]:
    """List the inputs that have GPS fixes, but whose scale was guessed or whose frames could not be geolocated.

    Frames of a take-off or a turn toward the horizon are part of a normal flight, and get only a note.
    """
    surveys_by_path = defaultdict(list)
    for survey in surveys:
        if survey.footage.telemetry is not None:
            surveys_by_path[str(survey.footage.source.path)].append(survey)
    for path, input_surveys in surveys_by_path.items():
        has_scale = any(np.isfinite(survey.cameras.gsd_m).any() for survey in input_surveys)
        if card.working_resolution.gsd_m and not has_scale:
            yield Skipped(path, "has no logged height, so its scale was guessed; give --gsd METRES")
        if all(survey.cameras.is_near_horizon.all() for survey in input_surveys):
            yield Skipped(path, "faces the horizon, so its sites have no position; if it looks down, give --pitch -90")
        frame_count = sum(map(_count_frames_without_fix, input_surveys))
        if frame_count:
            yield Skipped(
                path,
                f"has {frame_count} examined frames over {MAX_FIX_GAP_S:g} s from a GPS fix, whose sites have no "
                "position; check that its flight log is complete",
            )


def _count_frames_without_fix(survey: Survey) -> int:
    assert survey.footage.telemetry is not None
    gap_s = survey.footage.telemetry.get_time_to_nearest_fix(survey.footage.source.times_s[survey.sampled_frames.frame])
    return int(np.sum((gap_s > MAX_FIX_GAP_S) & ~survey.cameras.is_landed))
