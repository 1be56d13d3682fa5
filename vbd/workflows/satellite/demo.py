"""The satellite part of `vbd demo`: extraction, training and a scan on synthetic data."""

import time
from dataclasses import dataclass

from upath import UPath

from vbd.io.files import write_file
from vbd.runtime.progress import log_status
from vbd.runtime.summary import Summary
from vbd.synthetic import satellite_scenes
from vbd.workflows.satellite import extract, scan, train
from vbd.workflows.satellite.settings import ExtractSettings, MapSettings, SatelliteTrainSettings


@dataclass(frozen=True)
class SatelliteDemoResult:
    """The summaries of the demo's three jobs."""

    extraction: Summary
    training: Summary
    scan: Summary


def run(output_directory: UPath) -> SatelliteDemoResult:
    """Generate `data/` unless it exists, then write `dataset/`, `train/` and `map/` under `output_directory`."""
    log_status("Generating Sentinel-2 scenes and trap catches of a synthetic landscape. None of this data is real.")
    data_directory = output_directory / "data"
    scenes_directory = data_directory / "scenes"
    traps_path = data_directory / "traps.csv"
    districts_path = data_directory / "districts.geojson"
    elevation_path = data_directory / "elevation.tif"
    if not elevation_path.exists():
        for name, data in satellite_scenes.generate_scene_files():
            write_file(scenes_directory / name, data)
        write_file(traps_path, satellite_scenes.build_traps_csv(farm_count=80, seed=0))
        write_file(districts_path, satellite_scenes.build_districts_geojson())
        write_file(elevation_path, satellite_scenes.build_elevation_geotiff())

    extract_settings = ExtractSettings(
        traps=str(traps_path),
        scenes=str(scenes_directory),
        out=str(output_directory / "dataset"),
        recipe="compact",
        window_px=24,
    )
    extraction = extract.run(extract_settings, time.perf_counter())

    log_status("Cross-validating a small network and boosted trees on two spatial folds, then blending them.")
    train_settings = SatelliteTrainSettings(
        dataset=extraction.out,
        out=str(output_directory / "train"),
        weights="random",
        covariate=["elevation"],
        name="vbd-demo-satellite",
        fold_count=2,
        block_km=10,
        epochs=6,
        views=1,
        context_cells=1,
    )
    training = train.run(train_settings, time.perf_counter())

    log_status("Mapping the landscape.")
    map_settings = MapSettings(
        area=str(districts_path),
        zones=str(districts_path),
        traps=str(traps_path),
        covariate=[f"elevation={elevation_path}"],
        date="latest",
        scenes=str(scenes_directory),
        model=training.out,
        out=str(output_directory / "map"),
        new_traps=5,
        trap_spacing_km=5,
    )
    return SatelliteDemoResult(extraction, training, scan.run(map_settings, time.perf_counter()))
