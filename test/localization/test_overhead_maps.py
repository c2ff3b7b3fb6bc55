import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
from map_scenes import (
    AERIAL,
    PIXEL_M,
    aerial_view,
    distance,
    ground,
    looking_down,
    save_with_world_file,
)
from rasterio.transform import Affine

from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.localizer import AMBIGUOUS, NOT_IN_MAP, Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.support.errors import InputError

FIELD = ground(1)
WEST, NORTH, UTM = 571_234.5, 6_698_765.25, "EPSG:32634"
IN_UTM = Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH)
ABOVE = looking_down(WEST + 55, NORTH - 65, heading=2.0)


def localizer_of(folder):
    build_map([folder], folder / "out.map")
    return Localizer(PhotoMap(folder / "out.map"))


def save_geotiff(path, bands, transform, crs=UTM, **options):
    bands = np.array(bands, ndmin=3)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **options
    ) as file:
        file.write(bands)


def reprojected(crs, oblong=1.0):
    """The field in another system, with no data around it."""
    bounds = WEST, NORTH - 120, WEST + 120, NORTH
    west, south, east, north = rasterio.warp.transform_bounds(UTM, crs, *bounds)
    image = np.zeros((700, round(700 * oblong)), np.uint8)
    transform = Affine((east - west) / image.shape[1], 0, west, 0, (south - north) / 700, north)
    rasterio.warp.reproject(
        FIELD, image, src_transform=IN_UTM, src_crs=UTM, dst_transform=transform, dst_crs=crs,
        resampling=rasterio.enums.Resampling.cubic,
    )  # fmt: skip
    return image, transform


def assert_finds_the_camera(folder, within_m=0.15):
    fix = localizer_of(folder).locate(aerial_view(FIELD, ABOVE, WEST, NORTH), AERIAL, 0.0)
    assert distance(fix.map_from_camera, ABOVE) < within_m
    assert np.allclose(fix.map_from_camera[:3, :3], ABOVE[:3, :3], atol=0.005)


def test_utm_values_keep_their_precision(tmp_path):
    save_with_world_file(tmp_path / "field.png", FIELD, WEST, NORTH)
    fix = localizer_of(tmp_path).locate(aerial_view(FIELD, ABOVE, WEST, NORTH), AERIAL, 0.0)
    (x, y, z), axis = fix.map_from_camera[:3, 3], fix.map_from_camera[:3, 2]
    # The spot in the middle of the view is known better than half a pixel would put it off.
    seen, truth = (x, y, z) - axis * z / axis[2], ABOVE[:3, 3] - ABOVE[:3, 2] * 60 / ABOVE[2, 2]
    assert np.linalg.norm(seen - truth) < PIXEL_M / 8


@pytest.mark.parametrize(
    ("bands", "transform"),
    [
        (FIELD, IN_UTM),
        ([FIELD] * 3, IN_UTM),
        (FIELD.astype(np.uint16) * 12 + 900, IN_UTM),
        (FIELD.astype(np.float32) / 255, IN_UTM),
        (FIELD[::-1], Affine(PIXEL_M, 0, WEST, 0, PIXEL_M, NORTH - 120)),
        (np.rot90(FIELD), Affine(0, -PIXEL_M, WEST + 120, -PIXEL_M, 0, NORTH)),
    ],
    ids=["grey", "colour", "16 bits", "floats", "south up", "rotated"],
)
def test_geotiffs(tmp_path, bands, transform):
    save_geotiff(tmp_path / "FIELD.TIF", bands, transform)
    assert_finds_the_camera(tmp_path)


def test_a_geotiff_with_a_palette(tmp_path):
    shuffled = np.random.default_rng(0).permutation(256).astype(np.uint8)
    save_geotiff(tmp_path / "field.tif", shuffled[FIELD], IN_UTM)
    with rasterio.open(tmp_path / "field.tif", "r+") as file:
        file.write_colormap(1, {int(index): (grey,) * 3 for grey, index in enumerate(shuffled)})
    assert_finds_the_camera(tmp_path)


@pytest.mark.parametrize(("crs", "oblong"), [("EPSG:4326", 2.0), ("EPSG:3857", 1.0)])
def test_degrees_and_web_mercator_become_true_metres(tmp_path, crs, oblong):
    save_geotiff(tmp_path / "field.tif", *reprojected(crs, oblong), crs, nodata=0)
    assert_finds_the_camera(tmp_path, 0.25)


def test_a_world_file_in_degrees(tmp_path):
    image, transform = reprojected("EPSG:4326", 2.0)
    cv2.imwrite(str(tmp_path / "field.png"), image)
    np.savetxt(
        tmp_path / "field.wld",
        [transform.a, 0, 0, transform.e, *rasterio.transform.xy(transform, 0, 0)],
    )
    assert_finds_the_camera(tmp_path, 0.25)


@pytest.mark.parametrize("suffix", [".jpeg", ".tif", ".jp2", ".bmp", ".webp"])
def test_each_format_with_a_world_file(tmp_path, suffix):
    png = save_with_world_file(tmp_path / "field.png", FIELD, WEST, NORTH)
    png.unlink()
    png.with_suffix(".pgw").rename(png.with_suffix(f"{suffix}w"))
    cv2.imwrite(str(png.with_suffix(suffix)), FIELD)
    assert_finds_the_camera(tmp_path)


def test_feet_become_metres(tmp_path):
    crs = "+proj=utm +zone=34 +datum=WGS84 +units=ft"
    save_geotiff(tmp_path / "field.tif", FIELD, Affine(*np.divide(IN_UTM[:6], 0.3048)), crs)
    assert_finds_the_camera(tmp_path)


def save_as_a_gis_does(folder):
    """With the coordinate system in side files."""
    photo = save_with_world_file(folder / "field.png", FIELD, WEST, NORTH)
    (folder / "field.png.aux.xml").write_text(f"<PAMDataset><SRS>{UTM}</SRS></PAMDataset>")
    (folder / "field.prj").write_text(rasterio.CRS.from_string(UTM).to_wkt())
    return photo


def test_every_file_of_a_folder_may_be_named(tmp_path):
    save_as_a_gis_does(tmp_path)
    built = build_map(sorted(tmp_path.iterdir()), tmp_path / "out.map")
    assert UTM in built.frame
    assert built.photo_count == localizer_of(tmp_path).map.photo_count


def test_a_faulty_world_file_is_named_beside_a_coordinate_system(tmp_path):
    save_as_a_gis_does(tmp_path).with_suffix(".pgw").write_text("1\n0\n0\n-1\n571 234.6x\n5\n")
    with pytest.raises(InputError, match=r"field\.pgw, line 5"):
        localizer_of(tmp_path)


def test_a_geotiff_overrules_a_world_file(tmp_path):
    save_geotiff(tmp_path / "field.tif", FIELD, IN_UTM)
    (tmp_path / "field.tfw").write_text("1\n0\n0\n-1\n5\n5\n")
    assert_finds_the_camera(tmp_path)


@pytest.mark.parametrize("name", ["field.png", "field.pgw"])
def test_the_map_does_not_replace_a_photo_in_its_folder(tmp_path, name):
    save_with_world_file(tmp_path / "field.png", FIELD)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="choose another --out"):
        build_map([tmp_path], tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_a_world_file_as_windows_saves_it(tmp_path):
    world = save_with_world_file(tmp_path / "field.png", FIELD, WEST, NORTH).with_suffix(".pgw")
    text = "\ufeff" + world.read_text().replace(".", ",").replace("\n", "\r\n") + "\r\n"
    world.unlink()
    world.with_suffix(".PGW").write_bytes(text.encode())
    assert_finds_the_camera(tmp_path)


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        (None, r"field\.png has no geo-reference"),
        ("1\n0\n0\n-1\n5\n", r"field\.pgw holds 5 numbers"),
        ("0\n0\n0\n0\n5\n5\n", r"field\.png gives its pixels no area"),
        ("1\n0\n0\n-1\n1e308\n5\n", r"field\.png is not on Earth"),
        ("1e-12\n0\n0\n-1e-12\n5\n5\n", r"field\.png gives its pixels an area of"),
        ("1\n1\n1\n1.000001\n500\n500\n", r"field\.png gives its pixels an area of"),
        ("1\n0\n0\n-1\nnan\n5\n", r"field\.pgw, line 5"),
    ],
)
def test_a_bad_geo_reference_is_named(tmp_path, world, cause):
    cv2.imwrite(str(tmp_path / "field.png"), FIELD)
    if world:
        (tmp_path / "field.pgw").write_text(world)
    with pytest.raises(InputError, match=cause):
        localizer_of(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_cut_off_photo_is_named(tmp_path, suffix):
    path = save_with_world_file(tmp_path / f"field{suffix}", FIELD)
    path.with_suffix(".pgw").rename(path.with_suffix(".wld"))
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(InputError, match=f"field{suffix} is damaged or cut off"):
        localizer_of(tmp_path)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Ground from 0 to 120 m east that is unique, then the field, and the field again far off."""
    folder = tmp_path_factory.mktemp("twins")
    land = np.hstack([ground(2), FIELD])
    save_with_world_file(folder / "land.png", land)
    save_with_world_file(folder / "twin.png", FIELD, 5000)
    return localizer_of(folder).map, land


@pytest.mark.parametrize("seed", range(8))
def test_any_heading_height_and_exposure(twins, seed):
    photo_map, land = twins
    random = np.random.default_rng(seed)
    pose = looking_down(60, -60, *random.uniform((30, 0, -0.3), (90, 2 * np.pi, 0.3)))
    image = cv2.convertScaleAbs(aerial_view(land, pose), alpha=random.uniform(0.2, 2))
    fix = Localizer(photo_map).locate(image, AERIAL, 0.0)
    error = fix.map_from_camera[:3, 3] - pose[:3, 3]
    assert np.linalg.norm(error) < 0.4
    assert error @ np.linalg.solve(fix.covariance[:3, :3], error) < 16


def test_unmapped_ground_gives_no_fix_even_straight_after_one(twins):
    photo_map, land = twins
    localizer, pose = Localizer(photo_map), looking_down(60, -60)
    assert localizer.locate(aerial_view(land, pose), AERIAL, 0.0)
    for seed in range(10, 20):
        assert localizer.locate(aerial_view(ground(seed), pose), AERIAL, seed / 100) is None
        assert localizer.cause == NOT_IN_MAP


def test_a_place_like_two_gives_a_fix_only_when_reached_from_a_known_one(twins):
    photo_map, land = twins
    path = [looking_down(east, -60) for east in range(60, 190, 8)]
    localizer = Localizer(photo_map)
    assert localizer.locate(aerial_view(land, path[-1]), AERIAL, 0.0) is None
    assert localizer.cause == AMBIGUOUS
    for step, pose in enumerate(path, 1):
        fix = localizer.locate(aerial_view(land, pose), AERIAL, step / 2)
        assert distance(fix.map_from_camera, pose) < 0.3
    assert localizer.locate(aerial_view(land, path[-1]), AERIAL, 100.0) is None


@pytest.mark.parametrize("period", [90, 130, 200, 280])
def test_repeats_within_one_photo_give_no_fix(tmp_path, period):
    orchard = np.tile(FIELD[:period, :period], (8, 8))[:1000, :1000]
    noise = np.random.default_rng(0).normal(0, 4, orchard.shape)
    save_with_world_file(
        tmp_path / "orchard.png", np.clip(orchard + noise, 0, 255).astype(np.uint8)
    )
    photo_map = localizer_of(tmp_path).map
    for heading in range(15):
        view = aerial_view(orchard, looking_down(60 + 6 * heading, -90, 50, heading))
        assert Localizer(photo_map).locate(view, AERIAL, 0.0) is None


def test_only_nearby_photos_are_read_while_tracking(twins, monkeypatch):
    photo_map, land = twins
    localizer, view = Localizer(photo_map), aerial_view(land, looking_down(60, -60))
    localizer.locate(view, AERIAL, 0.0)
    monkeypatch.setattr(
        photo_map.index, "postings", lambda _: pytest.fail("searched the whole map")
    )
    assert localizer.locate(view, AERIAL, 0.1)
