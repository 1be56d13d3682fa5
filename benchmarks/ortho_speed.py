"""Scan a real neighborhood of Campinas, 6,000 px square, at two window sizes. The model is that of site_accuracy."""

import shutil

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary
from benchmarks.site_accuracy import prepare_model


def main(args):
    image_path = args.shared / "data/drone/campinas/mosaic_alto.jpg"
    tables = set()
    for window_px in (4096, 1024):
        output_directory = args.out / f"ortho-{window_px}"
        shutil.rmtree(output_directory, ignore_errors=True)
        options = [
            "--gsd",
            "0.09",
            "--window-px",
            str(window_px),
            "--model",
            prepare_model(args),
            "--out",
            output_directory,
        ]
        run = measure_command(build_vbd_command("drone", "scan", image_path, *options))
        summary = read_summary(output_directory)
        print(f"{summary['shards']['total']} shards: {run}; {summary['metrics']['site']}")
        tables.add((output_directory / "sites.csv").read_bytes())
    print("The sites are", "byte-identical" if len(tables) == 1 else "DIFFERENT")


if __name__ == "__main__":
    main(build_parser(__doc__).parse_args())
