"""Color a risk map, as a QGIS style or as an image."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from rasterio import features
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.zones import Zone, reproject_geometry
from vbd.report.plots import escape_label, to_png
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.utm_grid import UtmGrid, build_bounds_footprint

RISK_COLORS = ("#fff7d6", "#fed976", "#fd8d3c", "#e31a1c", "#800026")
NO_DATA_COLOR = "#a9adb3"
OUT_OF_DISTRIBUTION_COLOR = "#6baed6"
_RISK_COLORMAP = LinearSegmentedColormap.from_list("risk", RISK_COLORS)
_MAX_CURVES = 10
_MAX_LABELED_ZONES = 25
_CLIP_MARGIN_DEG = 1


def build_qgis_style() -> bytes:
    """Return the style that QGIS applies to the raster of the same name: cream to red, out-of-distribution hidden.

    A color ramp reads only one band. So green and blue decrease with band 1, and red clips the cells where band 4 is 1.
    It must be red: QGIS 3.22 tests the red value against the range of every channel.
    """
    stretches = {
        "red": (-1, 0.05, "StretchAndClipToMinimumMaximum"),
        "green": (1, -0.06, "StretchToMinimumMaximum"),
        "blue": (0.5, -0.12, "StretchToMinimumMaximum"),
    }
    enhancements = "".join(
        f"<{channel}ContrastEnhancement><minValue>{min_value}</minValue><maxValue>{max_value}</maxValue>"
        f"<algorithm>{algorithm}</algorithm></{channel}ContrastEnhancement>"
        for channel, (min_value, max_value, algorithm) in stretches.items()
    )
    return (
        '<qgis version="3.22" styleCategories="Symbology"><pipe>'
        '<rasterrenderer type="multibandcolor" redBand="4" greenBand="1" blueBand="1" opacity="1" alphaBand="-1">'
        f"<minMaxOrigin><limits>None</limits></minMaxOrigin>{enhancements}</rasterrenderer></pipe></qgis>\n"
    ).encode()


def colorize_risk(
    probability: FloatArray, in_distribution_probability: FloatArray, area_mask: BoolArray
) -> NDArray[np.uint8]:
    """Return an (H, W, 4) RGBA image. Cells without data and out-of-distribution cells each have a fixed color."""
    fallback_colormap = ListedColormap([NO_DATA_COLOR, OUT_OF_DISTRIBUTION_COLOR])
    fallback_colors = fallback_colormap(np.where(area_mask, ~np.isnan(probability), np.nan), bytes=True)
    risk_colors = _RISK_COLORMAP(in_distribution_probability, bytes=True)
    return np.where(np.isnan(in_distribution_probability)[..., None], fallback_colors, risk_colors)


def plot_risk_map(risk_map: RiskMap, area_mask: BoolArray, zones: Sequence[Zone], title: str) -> bytes:
    """Plot the map as PNG on its UTM grid, with a graticule in degrees and the boundaries of `zones`."""
    grid = risk_map.grid
    west, south, east, north = grid.bounds
    figure = Figure(figsize=(9, float(np.clip(7 * grid.height / grid.width, 2.5, 10)) + 1.5), layout="constrained")
    axes = figure.add_subplot(title=escape_label(title))
    colors = colorize_risk(risk_map.probability, risk_map.in_distribution_probability, area_mask)
    axes.imshow(colors, extent=(west, east, south, north), interpolation="nearest")
    axes.set_autoscale_on(False)
    handles = [
        Patch(color=NO_DATA_COLOR, label="not seen"),
        Patch(color=OUT_OF_DISTRIBUTION_COLOR, label="unlike the training data"),
    ]
    if risk_map.imagery_date and risk_map.without_imagery_mask.any():
        shapes = features.shapes(area_mask.astype(np.uint8), risk_map.without_imagery_mask, transform=grid.transform)
        rings = [Path(ring, closed=True) for shape, _ in shapes for ring in shape["coordinates"]]
        hatching = PathPatch(Path.make_compound_path(*rings), fill=False, hatch="///", linewidth=0)
        axes.add_patch(hatching)
        handles.append(Patch(fill=False, hatch="///", label="estimated without imagery"))
    footprint = build_bounds_footprint(grid.crs, grid.bounds).envelope
    _draw_graticule(axes, grid, footprint.bounds)
    _draw_zones(axes, grid, zones, footprint.buffer(_CLIP_MARGIN_DEG))
    scale = ScalarMappable(Normalize(0, 1), _RISK_COLORMAP)
    figure.colorbar(scale, ax=axes, label="Probability that the vector is present", shrink=0.8)
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return to_png(figure)


def _draw_graticule(axes: Axes, grid: UtmGrid, bounds_deg: Sequence[float]) -> None:
    """Draw meridians and parallels, and label them where they cross the southern and the western edge."""
    transformer = get_transformer(LONLAT_CRS, grid.crs)
    for axis, hemispheres in enumerate(("WE", "SN")):
        across_deg = np.linspace(bounds_deg[1 - axis] - 0.1, bounds_deg[3 - axis] + 0.1, 50)
        ticks = {}
        for degrees in MaxNLocator(6).tick_values(bounds_deg[axis], bounds_deg[axis + 2]):
            lon_lat = np.roll([np.full(len(across_deg), degrees), across_deg], axis, axis=0)
            xy_m = transformer.transform(*lon_lat)
            axes.plot(*xy_m, color="black", linewidth=0.4, alpha=0.3)
            position_m = np.interp(grid.bounds[1 - axis], xy_m[1 - axis], xy_m[axis])
            if grid.bounds[axis] <= position_m <= grid.bounds[axis + 2]:
                ticks[position_m] = f"{abs(round(degrees, 6)):g}°{hemispheres[int(degrees >= 0)]}"
        (axes.xaxis, axes.yaxis)[axis].set_ticks(list(ticks), list(ticks.values()))


def _draw_zones(axes: Axes, grid: UtmGrid, zones: Sequence[Zone], clip_region: BaseGeometry) -> None:
    extent = shapely.box(*grid.bounds)
    for zone in zones:
        shape = reproject_geometry(zone.shape.intersection(clip_region), LONLAT_CRS, grid.crs)
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]
        axes.add_collection(LineCollection(rings, colors="#1f2937", linewidths=0.8))
        point = shape.intersection(extent).representative_point()
        if len(zones) <= _MAX_LABELED_ZONES and not point.is_empty:
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            axes.text(point.x, point.y, escape_label(zone.name[:30]), ha="center", va="center", fontsize=8, bbox=box)


def plot_season(dates: Sequence[date], curves: Mapping[str, Sequence[float | None]]) -> bytes:
    """Plot the mean probability by date for the `_MAX_CURVES` zones with the highest peaks."""
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.add_subplot(ylabel="Mean probability")
    top_zones = sorted(curves, key=lambda name: -max(value or 0 for value in curves[name]))[:_MAX_CURVES]
    lines = [axes.plot(np.array(dates), np.array(curves[name], float), marker=".")[0] for name in top_zones]
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    figure.legend(lines, list(map(escape_label, top_zones)), loc="outside right upper", frameon=False)
    figure.autofmt_xdate()
    return to_png(figure)
