"""Thresholding and geolocation for any mix of video, photo and orthophoto surveys."""

from collections import Counter
from collections.abc import Mapping, Sequence

from vbd.drone.detection.model_card import LinkerName, Thresholds
from vbd.drone.geolocation.photo_survey import PhotoSurvey, filter_by_consistency
from vbd.drone.geolocation.survey import GeolocatedTube, Survey


def geolocate_survey_tubes(
    thresholds_by_survey: Mapping[Survey, Thresholds], linker: LinkerName, gps_error_m: float
) -> dict[Survey, list[GeolocatedTube]]:
    """Build the tubes of each survey. The consistency of photo surveys is measured over all of them together."""
    tubes_by_survey = {
        survey: survey.build_tubes(thresholds.tau, thresholds.mu, linker)
        for survey, thresholds in thresholds_by_survey.items()
    }
    photo_surveys = [survey for survey in tubes_by_survey if isinstance(survey, PhotoSurvey)]
    if photo_surveys:
        mu = thresholds_by_survey[photo_surveys[0]].mu
        tubes_by_survey |= filter_by_consistency(
            {survey: tubes_by_survey[survey] for survey in photo_surveys}, mu, gps_error_m
        )
    return tubes_by_survey


def count_by_class(classes: Sequence[str], labels: Sequence[int]) -> dict[str, dict[str, int]]:
    """Return `{class name: {"count": n}}` for every class."""
    counts = Counter(labels)
    return {name: {"count": counts[label]} for label, name in enumerate(classes)}
