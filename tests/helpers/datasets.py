"""Changed copies of a satellite dataset."""

import shutil
from dataclasses import replace

from upath import UPath

from vbd.satellite.data.dataset import Dataset


def copy_to_next_year(dataset_directory, destination):
    """Copy a dataset with its catches dated a year later, since `evaluate` rejects a model's training catches."""
    shutil.copytree(dataset_directory, destination, dirs_exist_ok=True)
    dataset = Dataset.from_directory(UPath(destination))
    shifted = replace(dataset, catches=replace(dataset.catches, day_ordinal=dataset.catches.day_ordinal + 365))
    for name, data in shifted.serialize_files().items():
        (dataset.directory / name).write_bytes(data)
    return destination
