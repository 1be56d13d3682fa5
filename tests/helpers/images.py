"""Photos and orthophotos of the synthetic demo scene."""

import numpy as np
import rasterio
from affine import Affine
from PIL import ExifTags, Image
from rasterio.warp import reproject

from vbd.synthetic import drone_flight
from vbd.synthetic.drone_scene import M_PER_PX

GPS = ExifTags.GPS
GRID_CRS = "EPSG:31983"
GRID_TRANSFORM = Affine(0.1, 0, 320_000, 0, -0.1, 7_400_000)


def write_photo(path, pixels, lon, lat, *, capture_time_s=0, orientation=1, as_elements=False, **xmp):
    """Write a JPEG with a GPS position, and with `xmp` as DJI's XMP attributes or, if `as_elements`, elements."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    minutes, seconds = divmod(capture_time_s, 60)
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:03:12 10:{minutes:02}:{seconds:02}"}
    exif[ExifTags.IFD.GPSInfo] = {
        GPS.GPSLatitude: _to_sexagesimal(lat),
        GPS.GPSLatitudeRef: "S" if lat < 0 else "N",
        GPS.GPSLongitude: _to_sexagesimal(lon),
        GPS.GPSLongitudeRef: "W" if lon < 0 else "E",
    }
    template = "<drone-dji:{0}>{1:+.2f}</drone-dji:{0}>" if as_elements else ' drone-dji:{0}="{1:+.2f}"'
    properties = "".join(template.format(*pair) for pair in xmp.items())
    packet = f"<rdf:Description>{properties}</rdf:Description>" if as_elements else f"<rdf:Description{properties}/>"
    Image.fromarray(pixels).save(str(path), quality=92, exif=exif, xmp=packet.encode())
    return path


def write_photo_survey(directory, scene, yaw_error=lambda yaw: 0, step_m=9):
    """Write the photos of two strips, northbound then southbound. If `yaw_error` is None, no yaw is recorded."""
    north = np.arange(-4, scene.length_m + 6, step_m) * 1j
    route = drone_flight.Route(np.concatenate([20 + north, 44 + north[::-1]]), [0] * len(north) + [180] * len(north))
    rng = np.random.default_rng(0)
    paths = []
    for index, (position_m, yaw) in enumerate(zip(route.positions_m, route.yaws_deg, strict=True)):
        noisy_xy_m = np.array([position_m.real, position_m.imag]) + rng.normal(0, 0.3, 2)
        lon, lat = drone_flight.LOCAL_PROJECTION(*noisy_xy_m, inverse=True)
        pose = {"RelativeAltitude": drone_flight.HEIGHT_M, "GimbalPitchDegree": -90}
        if yaw_error:
            pose["GimbalYawDegree"] = yaw + yaw_error(yaw)
        image = drone_flight.render_frame(scene, route, index)
        # The camera's counter wraps, so file names are not in capture order.
        path = directory / f"DJI_{(index + 990) % 1000:04}.JPG"
        paths.append(write_photo(path, image, lon, lat, capture_time_s=3 * index, **pose))
    return paths


def render_orthophoto(scene):
    """Return a true orthophoto of `scene`, and its transform to `drone_flight.LOCAL_PROJECTION`."""
    ground, *roofs = scene.surfaces
    pixels = ground.pixels.copy()
    for surface in roofs:
        offset = (surface.corner_m - ground.corner_m) / M_PER_PX
        (height, width) = surface.pixels.shape[:2]
        top = round(-offset.imag)
        left = round(offset.real)
        pixels[top : top + height, left : left + width] = surface.pixels
    return pixels, Affine(M_PER_PX, 0, ground.corner_m.real, 0, -M_PER_PX, ground.corner_m.imag)


def write_orthophoto(path, pixels, transform, crs="EPSG:31983", alpha=True, **options):
    """Reproject `pixels` to `crs`, which leaves blank corners, and write them as a GeoTIFF."""
    if alpha:
        pixels = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    bands = pixels.transpose(2, 0, 1)
    warped, warped_transform = reproject(
        bands, src_transform=transform, src_crs=drone_flight.LOCAL_PROJECTION.crs.to_wkt(), dst_crs=crs, resampling=1
    )
    profile = {"photometric": "rgb", "alpha": "yes"} if alpha else {}
    with rasterio.open(
        str(path), "w", "GTiff", *warped.shape[::-1], crs, warped_transform, "uint8", **profile, **options
    ) as file:
        file.write(warped)
    return path


def write_geotiff(path, pixels, left=0, top=0, **options):
    """Write `pixels` with their top left corner at the pixel `left`, `top` of `GRID_TRANSFORM`."""
    transform = GRID_TRANSFORM @ Affine.translation(left, top)
    profile = {"crs": GRID_CRS, "transform": transform, "photometric": "rgb"} | options
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, band_count = pixels.shape
    with rasterio.open(str(path), "w", "GTiff", width, height, band_count, dtype=pixels.dtype, **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def write_tiles(directory, pixels, side_px, buffer_px=0, prefix="", **options):
    """Cut `pixels` into GeoTIFFs, each of which extends `buffer_px` into its right and lower neighbors."""
    return [
        write_geotiff(
            directory / f"{prefix}r{top // side_px}_c{left // side_px}.tif",
            pixels[top : top + side_px + buffer_px, left : left + side_px + buffer_px],
            left,
            top,
            **options,
        )
        for top in range(0, pixels.shape[0], side_px)
        for left in range(0, pixels.shape[1], side_px)
    ]


def generate_ground(height, width, seed=0):
    """Return a smooth gray-green texture with values from 60 to 160."""
    coarse = np.random.default_rng(seed).integers(60, 160, (height // 16 + 2, width // 16 + 2, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))


def compute_errors_m(table, scene):
    """Return the distance from each object of `scene` to the nearest site of its class, at most 99 m."""
    east, north = drone_flight.LOCAL_PROJECTION(table.lon.to_numpy(), table.lat.to_numpy())
    return np.array(
        [
            abs(east + 1j * north - scene_object.position_m)[table.label == scene_object.label].min(initial=99)
            for scene_object in scene.objects
        ]
    )


def _to_sexagesimal(degrees):
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return minutes // 60, minutes % 60, round(seconds, 5)
