"""Link the real MBG boxes of tires and tanks, degraded, with no track ids and no pixels.

The true motion only chooses the frames, as a scan would from the pixels. The linker estimates it from the boxes.
"""

import numpy as np
import pandas as pd

from benchmarks.commands import build_parser
from tests.helpers.mbg_tracks import VIDEOS, evaluate_linker, read_tracks, select_default_frames

if __name__ == "__main__":
    shared_directory = build_parser(__doc__).parse_args().shared
    for name, size_wh in VIDEOS.items():
        table = read_tracks(shared_directory, name)
        spacings = {"default": select_default_frames(table, size_wh)}
        spacings |= {f"every {step}": np.arange(0, table.frame.max() + 1, step) for step in (12, 24)}
        for title, frames in spacings.items():
            scores = pd.DataFrame(evaluate_linker(table, frames, size_wh, seed) for seed in range(20))
            print(
                f"{name}, {title} ({np.diff(frames).mean():.1f} frames apart): "
                f"F1 {scores.f1.mean():.3f} over 20 seeds, worst {scores.f1.min():.3f}; "
                f"precision {scores.precision.mean():.3f}, recall {scores.recall.mean():.3f}"
            )
