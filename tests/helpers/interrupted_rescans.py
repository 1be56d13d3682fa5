"""A rescan of an edited directory that fails at each of its file operations, on any file system."""

import csv
import io
import json
from unittest.mock import patch

import openpyxl

from tests.helpers import images
from tests.helpers.file_faults import read_results
from vbd import workflows
from vbd.drone.fieldwork.review import candidates
from vbd.errors import VbdError
from vbd.io.files import remove_path, write_files
from vbd.io.manifest import MANIFEST_FILENAME
from vbd.report.drone.lists.reader import read_entries
from vbd.synthetic import drone_scene


def write_orthophotos(directory):
    """Write two small orthophotos 1 km apart, so that a rescan is fast."""
    pixels, transform = images.render_orthophoto(drone_scene.build_scene(2, row_count=1))
    return [
        images.write_orthophoto(
            directory / f"{name}.tif", pixels[:64, :64], transform.translation(east_m, 0) @ transform
        )
        for name, east_m in (("west", 0), ("east", 1000))
    ]


def fill_workbook(data, outcomes):
    """Return the visit workbook `data` with `outcomes`, by site id, in its last column."""
    workbook = openpyxl.load_workbook(io.BytesIO(data))
    for row in list(workbook.worksheets[0].rows)[1:]:
        row[-1].value = outcomes.get(row[2].value, row[-1].value)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def fill_csv(data, outcomes):
    """Return the visit CSV `data` with `outcomes`, by site id, in its last column."""
    rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))
    outcome_by_cell = {str(site_id): text for site_id, text in outcomes.items()}
    buffer = io.StringIO()
    csv.writer(buffer).writerows([*row[:-1], outcome_by_cell.get(row[2], row[-1])] for row in rows)
    return buffer.getvalue().encode()


def read_comparable_results(output_directory):
    """Read a scan's outputs. A workbook holds its creation time, so only its outcomes are included."""
    summary = json.loads((output_directory / "summary.json").read_bytes())
    outcomes = {entry.site_id: entry.visit.outcome for entry in read_entries(output_directory / "visits.xlsx")}
    return read_results(output_directory) | {
        "visits.xlsx": outcomes,
        "summary.json": (summary["status"], summary["notes"]),
    }


# The untrained model has many candidates, whose photos would only repeat the same file operations.
@patch.object(candidates, "MAX_CANDIDATE_COUNT", 1)
def check_interrupted_rescans(model, input_directory, output_directory, inject_fault):
    """Assert that no failed rescan loses an edit, and return the number of distinct states that failures left.

    `inject_fault` has the signature of `tests.helpers.file_faults.inject_fault`.
    """
    west, east = write_orthophotos(input_directory)

    def run_scan(*inputs):
        paths = {"model": str(model), "inputs": list(map(str, inputs)), "out": str(output_directory)}
        workflows.drone_scan(workflows.ScanSettings(**paths, tau=tau, device="cpu"))

    def scan_sites(*inputs):
        run_scan(*inputs)
        return [
            feature["properties"]
            for feature in json.loads((output_directory / "sites.geojson").read_bytes())["features"]
        ]

    tau = 0.1
    tau = sorted(site["score"] for site in scan_sites(west))[-2] - 0.001  # The model is untrained: keep two detections.
    remove_path(output_directory)
    sites = scan_sites(west, east)
    changed_id, cleared_id, *_ = (site["id"] for site in sites if site["source"] == str(west))
    missing_id, *_ = (site["id"] for site in sites if site["source"] == str(east))
    first_outcomes = {changed_id: "nobody home", cleared_id: "a mistake"}
    (output_directory / "visits.xlsx").write_bytes(
        fill_workbook((output_directory / "visits.xlsx").read_bytes(), first_outcomes)
    )
    run_scan(west, east)
    edits = {
        "visits.xlsx": fill_workbook(
            (output_directory / "visits.xlsx").read_bytes(), {changed_id: "treated", cleared_id: None}
        ),
        "visits.csv": fill_csv((output_directory / "visits.csv").read_bytes(), {missing_id: "removed"}),
        "sites.geojson": (output_directory / "sites.geojson")
        .read_bytes()
        .replace(b'"score"', b'"checked": true, "score"'),
        "tubes/west.xml": b"<annotations>corrected</annotations>",
        "tubes/east.xml": b"<annotations>also corrected</annotations>",
        "crops/from the ground.jpg": b"my photo",
    }
    write_files({output_directory / name: data for name, data in edits.items()})
    snapshot = {path: output_directory.fs.cat_file(path) for path in output_directory.fs.find(output_directory.path)}

    def restore_snapshot():
        remove_path(output_directory)
        write_files(
            {output_directory / path.removeprefix(f"{output_directory.path}/"): data for path, data in snapshot.items()}
        )

    with inject_fault(output_directory, None) as counter:
        run_scan(west)
    expected = read_comparable_results(output_directory)
    expected_outcomes = {changed_id: "treated", missing_id: "removed"}
    assert {site_id: text for site_id, text in expected["visits.xlsx"].items() if text} == expected_outcomes
    restore_snapshot()
    initial_results = read_results(output_directory)
    checked_states = set()
    for index in reversed(range(counter.operation_count)):
        try:
            with inject_fault(output_directory, index):
                run_scan(west)
        except (VbdError, OSError):
            results = read_results(output_directory)
            assert set(edits.values()) <= set(results.values()), index
            state = tuple((name, data == initial_results.get(name)) for name, data in sorted(results.items()))
            state += (
                (output_directory / "summary.json").exists(),
                (output_directory / MANIFEST_FILENAME).read_bytes()
                == snapshot[(output_directory / MANIFEST_FILENAME).path],
            )
            if state not in checked_states:  # Most failures leave the same files as another one.
                checked_states.add(state)
                run_scan(west)
                assert read_comparable_results(output_directory) == expected, index
        else:  # Only the removal of the staging directory failed.
            assert read_comparable_results(output_directory) == expected, index
        restore_snapshot()
    return len(checked_states)
