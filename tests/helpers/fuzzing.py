"""Corrupt valid files at random, and check that each gives a result or a vbd error.

Usage: `python -m tests.helpers.fuzzing COUNT [NAME...]`.
"""

import io
import json
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter

import numpy as np
from PIL import Image
from upath import UPath

from tests.helpers.vector_labels import encode_geojson, encode_kml, encode_layers, make_box, write_geotiff
from vbd.errors import VbdError
from vbd.workflows import TrainSettings, inspect
from vbd.workflows.drone.training.plan import DroneTrainingPlan

MAX_CPU_TIME_S = 10
_CUES = (
    "[focal_len: 240] [latitude: -22.9002{n}] [longitude: -47.0599{n}] [rel_alt: 40.0 abs_alt: 652] "
    "[gb_yaw: 25 gb_pitch: -90]",
    "HOME(8.2,47.5) 2020.01.02 03:04:0{n} GPS(8.2500{n},47.5,17) BAROMETER:30.5 G.PRY (-90.0, 0.0, 12.5)",
)
_LITCHI = "latitude,longitude,altitude(feet),time(millisecond),isTakingVideo,gimbalYawRaw,gimbalPitchRaw\n"
_SHAPES = (
    '<box frame="0" outside="0" xtl="1" ytl="1" xbr="5.5" ybr="5" rotation="10">'
    '<attribute name="open">true</attribute></box>'
    '<ellipse frame="4" cx="9" cy="9" rx="2" ry="3"/><polygon frame="6" outside="1" points="1,1;4,2;3,6"/>'
)
_TASK = (
    "<meta><task><id>1</id><size>5</size><start_frame>0</start_frame><stop_frame>8</stop_frame><frame_filter>step=2"
    "</frame_filter><original_size><width>64</width><height>48</height></original_size></task></meta>"
)
_IMAGE = {"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}
_OBJECT = {"image_id": 1, "category_id": 2, "bbox": [1, 2, 3.5, 4], "iscrowd": 0, "attributes": {"lid": "closed"}}
_LABELME_SHAPES = [
    {"label": "tire", "points": [[9, 8], [1.5, 2]], "shape_type": "rectangle", "flags": {"open": True}},
    {"label": "pool", "points": [[20, 20], [23, 24]], "shape_type": "circle"},
    {"label": "pool", "points": [[1, 1], [4, 2], [3, 6]], "shape_type": "polygon"},
]
_RING = "<LinearRing><coordinates>{}</coordinates></LinearRing>"
_KML = (
    '<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>Sé</name><ExtendedData><Data name="code"><value>7'
    f"</value></Data></ExtendedData><Polygon><outerBoundaryIs>{_RING.format('11,43,0 12,43,0 12,44.5,0 11,43,0')}"
    f"</outerBoundaryIs><innerBoundaryIs>{_RING.format('11.7,43.1 11.8,43.1 11.8,43.2')}</innerBoundaryIs></Polygon>"
    "</Placemark></kml>"
)
_YOLO_FILES = {
    "yolo/data.yaml": "path: .\nnc: 2\nnames:\n  0: tire\n  1: 'water tank'\n",
    "yolo/a.txt": "0 0.5 0.25 0.1 0.2\n1 0.1 0.1 0.4 0.2 0.3 0.6\n",
}
_VECTOR_FEATURES = [
    (make_box(10, 10, 30, 25), {"class": "pool", "open": "yes"}),
    (make_box(40, 20, 50, 30), {"class": "tank 2", "open": None}),
    (make_box(2, 2, 60, 40), {"class": "checked", "open": None}),
]
VALID_FILES = {
    "ortho/labels.geojson": encode_geojson(_VECTOR_FEATURES),
    "ortho/labels.kml": encode_kml({"pools": [(shape, fields["class"]) for shape, fields in _VECTOR_FEATURES]}),
    **_YOLO_FILES,
    "labelme.json": json.dumps({"shapes": _LABELME_SHAPES, "imagePath": "a.jpg", "imageWidth": 64, "imageHeight": 48}),
    "zones.kml": _KML,
    **{
        f"dji-{kind}.srt": "".join(
            f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue.format(n=n)}\n\n" for n in range(6)
        )
        for kind, cue in enumerate(_CUES)
    },
    "litchi.csv": _LITCHI + "".join(f"47.5000{n},8.25,98.4,{n}000,{int(0 < n < 5)},125,-900\n" for n in range(6)),
    "tracks.xml": f'<annotations>{_TASK}<track id="0" label="tire">{_SHAPES}</track></annotations>',
    "images.xml": '<annotations><image name="a.jpg" width="64" height="48"><box label="tire" xtl="1" ytl="1" xbr="5" '
    'ybr="5"/><mask label="pool" left="2" top="3" width="4" height="5"/></image></annotations>',
    "voc.xml": "<annotation><filename>a.jpg</filename><size><width>64</width><height>48</height></size><object><name>"
    "tire</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>8</xmax><ymax>9</ymax></bndbox></object></annotation>",
    "coco.json": json.dumps({"images": [_IMAGE], "categories": [{"id": 2, "name": "tire"}], "annotations": [_OBJECT]}),
    "traps.csv": "site;lat;lon;data;count\nA;43,1;11,2;13/06/2018;2\nB;43°18'05\"N;12;14 giu 2018;0\n"
    "C;44;12;43266;1.200\n",
    "visits.csv": "site,Lat (°S),Lon (°W),date,species,count,trap_nights,notes\n"
    'A,22 54 10,47 03.5,2024-03-20 TO 2024-03-21,Culex pipiens molestus,4,1,"wet,\nwindy"\n'
    "A,22 54 10,47 03.5,21/03/2024,Culex pipiens,0,0,\nB,22.8,47.1,2024-04-23,Culex pipiens,0,2,\n",
    "darwin.tsv": "scientificName\tdecimalLatitude\tdecimalLongitude\tyear\tmonth\tday\toccurrenceStatus\t"
    "coordinateUncertaintyInMeters\nCulex pipiens L.\t51.1\t4.2\t2008\t6\t13\tpresent\t30\n"
    "Culex pipiens\t51.3\t4.4\t2008\t7\t1\tabsent\t30\n",
}


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents_by_name.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def encode_png():
    buffer = io.BytesIO()
    Image.new("RGB", (64, 48)).save(buffer, "PNG")
    return buffer.getvalue()


_SHAPEFILE = encode_layers("labels.shp", {"labels": _VECTOR_FEATURES})
VALID_ARCHIVES = {
    "labels.zip": build_zip(_YOLO_FILES | {"yolo/a.png": encode_png()}),
    "zones.kmz": build_zip({"doc.kml": _KML}),
    "ortho/labels.kmz": build_zip({"doc.kml": VALID_FILES["ortho/labels.kml"]}),
    "ortho/labels.gpkg": encode_layers("labels.gpkg", {"objects": _VECTOR_FEATURES})["labels.gpkg"],
    "ortho/labels.shp": _SHAPEFILE["labels.shp"],
    "ortho/labels.dbf": _SHAPEFILE["labels.dbf"],
}
_NUMBERS = ["0", "-1", "1e999", "nan", "-inf", "9" * 30, "9" * 5000, "99999", "0.0000001", "٣", "²", "", "1_0", "null"]
_SYNTAX_TOKENS = [*"\"'<>&,;:./\\-+()[]{}\t\r\n\0 °é\ufeff", "true", "[]", "{}", '""', "-->", "&#0;"]


def corrupt_text(text, generator):
    """Return `text` encoded, after random token edits. Most keep it well-formed, to reach the code after the parser."""
    tokens = re.findall(r"\d+|[^\W\d]+|.", text, re.DOTALL)
    for _ in range(generator.randint(1, 4)):
        index, source_index = (generator.randrange(len(tokens)) for _ in range(2))
        number_indices = [position for position, token in enumerate(tokens) if token.isdigit()]
        match generator.randrange(9):
            case 0 | 1 | 2 | 3 if number_indices:
                tokens[generator.choice(number_indices)] = generator.choice(_NUMBERS + _SYNTAX_TOKENS[-6:])
            case 4:
                tokens[index] = generator.choice(_SYNTAX_TOKENS)
            case 5:
                tokens[index] = tokens[source_index]
            case 6:
                tokens[index : index + generator.randint(1, 20)] = [""]
            case 7:
                span = tokens[source_index : source_index + generator.randint(1, 30)]
                tokens[index:index] = span * generator.choice([1, 2, 200])
            case _:
                tokens[index:] = [""] if generator.random() < 0.2 else [token.upper() for token in tokens[index:]]
    return "".join(tokens).encode(generator.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "replace")


def corrupt_bytes(data, generator):
    corrupted = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        corrupted[generator.randrange(len(data))] = generator.choice([0, 255, generator.randrange(256)])
    return bytes(corrupted[: generator.randrange(len(data))] if generator.random() < 0.05 else corrupted)


def write_valid_file(directory, name):
    """Write the undamaged file, and for YOLO and vector labels the rest of the dataset."""
    if name in _YOLO_FILES:
        (directory / "yolo").mkdir(exist_ok=True)
        (directory / "yolo/a.png").write_bytes(encode_png())
        for file_name, text in _YOLO_FILES.items():
            (directory / file_name).write_text(text, "utf-8")
    if name.startswith("ortho/"):
        shutil.rmtree(directory / "ortho", ignore_errors=True)
        write_geotiff(directory / "ortho/image.tif", np.full((48, 64, 3), 90, np.uint8))
        for file_name, content in _SHAPEFILE.items() if name.endswith((".shp", ".dbf")) else ():
            (directory / "ortho" / file_name).write_bytes(content)
    (directory / name).write_bytes(VALID_ARCHIVES.get(name) or VALID_FILES[name].encode())


def read_training_windows(directory):
    for shard, _ in DroneTrainingPlan(TrainSettings(data=str(directory), out="unused")).resampling_plans[0]:
        for window in shard.task:
            window.read_pixels()


def get_read_outcome(file):
    """Read `file`, and return "result", "refused", "slow" or a description of an unexpected exception."""
    start_time = time.process_time()
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            if file.parent.name == "ortho":
                read_training_windows(file.parent)
            else:
                json.dumps(inspect(str(file)), allow_nan=False)
        outcome = "result"
    except VbdError:
        outcome = "refused"
    except Exception as error:
        last_frame = [frame for frame in traceback.extract_tb(error.__traceback__) if "vbd/" in frame.filename][-1:]
        outcome = f"{type(error).__name__}: {str(error)[:60]} at {last_frame}"
    return outcome if time.process_time() - start_time < MAX_CPU_TIME_S else "slow"


def fuzz_file(directory, name, count):
    """Return the count of each outcome over `count` corruptions. An unexpected outcome also names its first seed."""
    outcomes = Counter()
    seed_suffixes = {"result": "", "refused": ""}
    write_valid_file(directory, name)
    for seed in range(count):
        generator = random.Random(seed)
        if name in VALID_ARCHIVES:
            data = corrupt_bytes(VALID_ARCHIVES[name], generator)
        else:
            data = corrupt_text(VALID_FILES[name], generator)
        (directory / name).write_bytes(data)
        outcome = get_read_outcome(directory / name)
        outcomes[outcome + seed_suffixes.setdefault(outcome, f", seed {seed}")] += 1
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[2:] or [*VALID_FILES, *VALID_ARCHIVES]:
            print(name, dict(fuzz_file(UPath(temporary_directory), name, int(sys.argv[1]))), flush=True)
