"""Train the starter model, and write it into the package.

CAMPINAS has pool/ and watertank/, each with train/ and test/: the Pascal VOC chips of github.com/higor-sc/DL-Aedes.
"""

import argparse
from pathlib import Path

from safetensors.numpy import load, save
from upath import UPath

from vbd import workflows
from vbd.drone.detection.model_card import DroneCard
from vbd.io.files import write_files
from vbd.ml.model_card import STARTER_DIRECTORY, build_model_files, read_weights

CREDITS = [
    "Aerial images of Campinas, Brazil, labeled by Cunha et al., PLoS ONE 16(12) e0258681, "
    "github.com/higor-sc/DL-Aedes (MIT licence)",
    "Initial ResNet-18 weights by Wightman et al., timm/resnet18.a1_in1k (Apache-2.0 licence)",
]
LIMITATIONS = [
    "the starter model knows only the water tanks and pools of one Brazilian city, at 14 cm a pixel, and has never "
    "seen tires, buckets, bottles or puddles; review its sites, and improve it with `vbd drone finetune`"
]


def main(campinas_directory, output_directory):
    datasets = [campinas_directory / name / split for name in ("pool", "watertank") for split in ("train", "test")]
    settings = workflows.TrainSettings(data=datasets, out=output_directory, gsd=0.14, cv="blocks", name="vbd-starter")
    print(workflows.drone_train(settings).metrics)
    model_directory = UPath(output_directory / "model")
    card = DroneCard.read(model_directory).model_copy(update={"credits": CREDITS, "limitations": LIMITATIONS})
    # Half precision halves the size of the package. The network is still loaded in float32.
    tensors = {
        name: tensor.astype("float16") if tensor.ndim > 1 else tensor
        for name, tensor in load(read_weights(model_directory)).items()
    }
    files = build_model_files(card.model_dump(), save(tensors))
    write_files({STARTER_DIRECTORY / name: data for name, data in files.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campinas", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/starter"), help="directory for the training's results")
    args = parser.parse_args()
    main(args.campinas, args.out)
