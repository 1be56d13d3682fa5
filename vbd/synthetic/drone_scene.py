"""A synthetic street in nadir view, with water tanks on roofs, tires in yards, and distractors."""

from dataclasses import dataclass

import cv2
import numpy as np

from vbd.drone.boxes import RgbImage

M_PER_PX = 0.1
WIDTH_M = 64.0
_LOT_SIZE_M = 16.0
_ROOF_COLORS = [(176, 92, 60), (150, 148, 144), (196, 120, 84), (110, 104, 100)]


@dataclass(frozen=True)
class SceneObject:
    """A circular ground-truth object. `position_m` is east + i·north."""

    label: str
    position_m: complex
    height_m: float
    radius_m: float
    is_open: bool | None = None


@dataclass(frozen=True)
class Surface:
    """A horizontal texture at `height_m`, with its top left corner at `corner_m`."""

    pixels: RgbImage
    corner_m: complex
    height_m: float

    def draw_circle(self, position_m: complex, radius_m: float, color: tuple[int, ...]) -> None:
        # With `shift=4`, OpenCV takes fixed-point coordinates in 1/16 pixel.
        center = 16 * ((position_m - self.corner_m).conjugate() / M_PER_PX - 0.5 - 0.5j)
        center_xy = (round(center.real), round(center.imag))
        cv2.circle(self.pixels, center_xy, round(16 * radius_m / M_PER_PX), color, -1, cv2.LINE_AA, shift=4)


@dataclass(frozen=True)
class SyntheticScene:
    """A scene and its ground truth. `surfaces` are sorted by height, starting with the ground."""

    surfaces: list[Surface]
    objects: list[SceneObject]
    length_m: float


def build_scene(seed: int, row_count: int) -> SyntheticScene:
    """Generate `row_count` rows of three lots each, from south to north."""
    rng = np.random.default_rng(seed)
    length_m = row_count * _LOT_SIZE_M
    ground_texture = _generate_noise_texture(rng, WIDTH_M + 40, length_m + 80, (112, 122, 84))
    ground = Surface(ground_texture, -20 + (length_m + 40) * 1j, 0.0)
    roofs = []
    objects = []
    for lot in (8 + _LOT_SIZE_M * complex(column, row) for row in range(row_count) for column in range(3)):
        color = _ROOF_COLORS[rng.integers(len(_ROOF_COLORS))]
        roof = Surface(_generate_noise_texture(rng, 9, 10, color), lot + 1 + 13j, rng.uniform(2.5, 6))
        roof.pixels[::6] = roof.pixels[::6] * 0.85
        roofs.append(roof)
        if rng.random() < 0.7:
            first_position_m = roof.corner_m + complex(rng.uniform(2, 5), -rng.uniform(2, 8))
            # Some roofs have two tanks side by side, which must stay two sites.
            tank_count = 2 if rng.random() < 0.25 else 1
            for position_m in (first_position_m, first_position_m + 2)[:tank_count]:
                objects.append(_draw_tank(roof, position_m, rng))
        if rng.random() < 0.6:
            objects.append(_draw_tire(ground, lot + complex(rng.uniform(12, 14.5), rng.uniform(2, 7)), rng))
        ground.draw_circle(lot + complex(rng.uniform(12, 15), rng.uniform(10, 15)), rng.uniform(0.6, 1.4), (48, 86, 44))
    return SyntheticScene([ground, *sorted(roofs, key=lambda roof: roof.height_m)], objects, length_m)


def _draw_tank(roof: Surface, position_m: complex, rng: np.random.Generator) -> SceneObject:
    radius_m = rng.uniform(0.7, 0.9)
    blue = int(rng.integers(170, 230))
    roof.draw_circle(position_m + 0.2 - 0.2j, radius_m, (60, 52, 50))
    roof.draw_circle(position_m, radius_m, (40, 96, blue))
    is_open = blue % 2 == 0
    roof.draw_circle(position_m, 0.55 * radius_m, (8, 36, 80) if is_open else (84, 140, blue + 20))
    return SceneObject("watertank", position_m, roof.height_m, radius_m, is_open)


def _draw_tire(ground: Surface, position_m: complex, rng: np.random.Generator) -> SceneObject:
    radius_m = rng.uniform(0.55, 0.7)
    ground.draw_circle(position_m, radius_m, (26, 26, 28))
    ground.draw_circle(position_m, 0.5 * radius_m, (120, 116, 100))
    return SceneObject("tire", position_m, 0.0, radius_m)


def _generate_noise_texture(
    rng: np.random.Generator, width_m: float, length_m: float, color: tuple[int, int, int]
) -> RgbImage:
    width = round(width_m / M_PER_PX)
    height = round(length_m / M_PER_PX)
    brightness = np.ones((height, width), np.float32)
    for cell_px in (5, 14, 60):
        noise = rng.normal(0, 0.07, (height // cell_px + 2, width // cell_px + 2)).astype(np.float32)
        brightness += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    return (brightness[..., None] * color).clip(0, 255).astype(np.uint8)
