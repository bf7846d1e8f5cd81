"""What image files say beyond their pixels: parts, calibrations, transparency and which way is up."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from pdejet import load

FILM = (np.arange(12)[:, None, None] + 10 * np.arange(8) + 20 * np.arange(6)[:, None] + 1).astype(np.uint8)
HOLE = np.broadcast_to(np.arange(8) == 2, FILM.shape)
GREY = {"photometric": "minisblack"}


@pytest.fixture(autouse=True, params=["in memory", "on disk"])
def inside(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    if request.param == "on disk":
        monkeypatch.setattr("pdejet.data.lazy.MOST_LOADED", 20)


def assert_is(data, values, name="u", **coords):
    np.testing.assert_allclose(np.asarray(data.fields[name]), values, 1e-6)
    for axis, expected in coords.items():
        np.testing.assert_allclose(np.ravel(data.coords[axis]), expected)


def appended(*parts, **options):
    for part in parts:
        tifffile.imwrite("film.tif", part, append="force", **options)
    return "film.tif"


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"metadata": None}, {"byteorder": ">"}])
def test_parts_follow_each_other(options):
    wide = FILM.astype("u2")
    assert_is(load(appended(wide[:5], wide[5], wide[6:7], wide[7:], **GREY, **options)), FILM, t=range(12))


def test_parts_keep_their_order_however_they_are_stored():
    for part, compression in zip(np.split(FILM, 3), [None, "zlib", None], strict=True):
        appended(part, compression=compression, metadata=None, **GREY)
    assert_is(load("film.tif"), FILM)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_frames_that_the_description_does_not_count(kind):
    tifffile.imwrite("film.tif", FILM[:7], metadata={"axes": "TYX"}, **{kind: True})
    assert_is(load(appended(FILM[7:], metadata=None)), FILM)


def test_a_volume_for_each_time():
    volumes = FILM.reshape(6, 2, 6, 8)
    assert_is(load(appended(*volumes, metadata={"axes": "ZYX"})), volumes, t=range(6), z=range(2))


def test_a_short_part_that_was_stored_as_colour():
    planes = {"photometric": "rgb", "planarconfig": "separate"}
    with pytest.raises(ValueError, match="colours or frames"):
        load(appended(FILM[:3], FILM[3:6], **planes))
    assert_is(load(appended(FILM[6:])), FILM)


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize(("small", "mark"), [(FILM[0, :2, :2], 0), (FILM[0, :5, :5], 1), (FILM[:, ::2, ::2], 1)])
@pytest.mark.parametrize("is_first", [False, True])
def test_thumbnails_and_levels_are_no_data(metadata, small, mark, is_first):
    for part, kind in [(FILM, 0), (small, mark)][:: -1 if is_first else 1]:
        appended(part, subfiletype=kind, metadata=metadata, **GREY)
    data = load("film.tif")
    assert_is(data, FILM)
    assert "thumbnails" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("other", "metadata"), [(FILM[:, 1:], {}), (FILM[0, 1:], {}), (FILM / 2, {}), (FILM, {"name": "v"})]
)
def test_unlike_series_are_refused(other, metadata):
    appended(FILM)
    with pytest.raises(ValueError, match="unlike series"):
        load(appended(other, metadata=metadata))


def imagej(values, name="film.tif", axes="TYX", resolution=None, **stated):
    tifffile.imwrite(name, values, imagej=True, resolution=resolution, metadata={"axes": axes, **stated})
    return name


@pytest.mark.parametrize(
    ("code", "coefficients", "at_four"),
    [
        (0, [1, 0.5, 99], 3),
        (1, [1, 2, 3], 57),
        (2, [1, 0, 0, 2], 129),
        (3, [1, 0, 0, 0, 2], 513),
        (4, [3, -0.25], 3 / np.e),
        (5, [3, 0.5], 6),
        (6, [3, 2], 3 * np.log(8)),
        (7, [11, 2, 2, 1], 3),
        (8, [1, 5, 2, 3], 45 / np.e),
        (9, [1, 2, -3], 1 + 2 * np.log(7)),
        (10, [1, 0.5, 7, 304], 7e-4),
        (11, [3, 0.25, 1], 3 / np.e + 1),
        (12, [1, 4, 10, 3], 1 + 3 * np.exp(-2)),
        (13, [3, 0.25, 1], 4 - 3 / np.e),
        (20, [], 4),
        (21, [], np.log10(255 / 4)),
    ],
)
def test_imagej_functions(code, coefficients, at_four):
    data = load(imagej(FILM, cf=code, vunit="\\u00B0C", **{f"c{i}": c for i, c in enumerate(coefficients)}))
    assert data.fields["u"][3, 0, 0] == pytest.approx(at_four)
    assert data.units["u"] == "°C"


def test_imagej_signed_clipped_and_float_values():
    signed, shift = FILM.astype("i2") - 100, {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    for name, stored in (("a.tif", signed), ("b.tif", (signed.astype(int) + 32768).astype("u2"))):
        assert_is(data := load(imagej(stored, name, **shift)), signed)
        assert "u" not in data.units
    assert_is(load(imagej(FILM, "c.tif", cf=0, c0=-100, c1=1, zeroclip=True)), np.maximum(signed, 0))
    assert_is(load(imagej(FILM.astype("f4"), "d.tif", **shift)), FILM)


@pytest.mark.parametrize(("stated", "cause"), [({"cf": 22}, "cf=22"), ({"cf": 1, "c0": 1, "c1": 2}, "number for c2")])
def test_imagej_functions_that_cannot_be_applied(stated, cause):
    with pytest.raises(ValueError, match=cause):
        load(imagej(FILM, **stated))


def test_imagej_axes():
    units = {"unit": "\\u00B5m", "yunit": "mm", "zunit": "nm", "tunit": "\\u00b5s"}
    places = {"finterval": 2, "spacing": 3, "xorigin": 4, "zorigin": 1, "inverty": True}
    data = load(imagej(volumes := FILM.reshape(6, 2, 6, 8), axes="TZYX", resolution=(4, 2), **units, **places))
    assert_is(data, volumes, t=2 * np.arange(6), x=np.arange(8) / 4 - 1, y=np.arange(6)[::-1] / 2, z=[-3, 0])
    assert data.units == {"t": "µs", "x": "µm", "y": "mm", "z": "nm"}


def test_each_frame_has_its_calibration():
    for i, frame in enumerate(FILM):
        imagej(frame - i, f"run/dye1.{i + 7:04}.tif", "YX", (4, 4), unit="mm", cf=0, c0=i / 2, c1=0.5, vunit="K")
    assert_is(data := load("run"), FILM / 2, t=range(7, 19), x=np.arange(8) / 4)
    assert data.units == {"t": "frame", "x": "mm", "y": "mm", "u": "K"}
    imagej(FILM[0], "run/dye1.0019.tif", "YX", (2, 2), unit="mm", vunit="K")
    with pytest.raises(ValueError, match=r"0019.tif is .* x from 0 to 3.5 mm"):
        load("run")


def test_ome_sizes_and_default_units():
    stated = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 2, "PhysicalSizeZ": 3, "PhysicalSizeZUnit": "nm"}
    volumes = FILM.reshape(6, 2, 6, 8)
    tifffile.imwrite("a.ome.tif", volumes, metadata={"axes": "TZYX", "TimeIncrement": 0.1, **stated})
    data = load("a.ome.tif")
    assert_is(data, volumes, t=np.arange(6) / 10, x=np.arange(8) / 2, y=2 * np.arange(6), z=[0, 3])
    assert data.units == {"t": "s", "x": "µm", "y": "µm", "z": "nm"}


@pytest.mark.parametrize(
    ("axes", "shape", "planes", "times", "unit"),
    [
        ("TYX", (12,), {"DeltaT": [i * i for i in range(12)]}, np.arange(12) ** 2, "s"),
        ("ZYX", (12,), {"DeltaT": list(range(12)), "DeltaTUnit": ["ms"] * 12}, range(12), "ms"),
        ("TZYX", (2, 6), {"DeltaT": list(range(12)), "DeltaTUnit": ["s"] * 6 + ["min"] * 6}, [0, 360], "s"),
        ("TYX", (12,), {"DeltaT": [0] * 12}, 5 * np.arange(12), "h"),
    ],
)
def test_ome_times_of_planes(axes, shape, planes, times, unit):
    stated = {"axes": axes, "TimeIncrement": 5, "TimeIncrementUnit": "h", "Plane": planes}
    tifffile.imwrite("a.ome.tif", values := FILM.reshape(*shape, 6, 8), metadata=stated)
    assert_is(data := load("a.ome.tif"), values, t=times)
    assert data.units["t"] == unit


def test_ome_images_are_experiments():
    with tifffile.TiffWriter("a.ome.tif") as file:
        for size in (1, 2):
            file.write(FILM + size, subifds=1, metadata={"axes": "TYX", "PhysicalSizeX": size})
            file.write(FILM[:, ::2, ::2], subfiletype=1, **GREY)
    for size, data in zip((1, 2), load("a.ome.tif"), strict=True):
        assert_is(data, FILM + size, x=size * np.arange(8))


@pytest.mark.filterwarnings("ignore:.*from closed file")
def test_an_ome_set_is_read_from_one_of_its_files():
    planes = "".join(
        f'<TiffData FirstT="{i}" IFD="0"><UUID FileName="{i}.ome.tif">urn:uuid:{i}</UUID></TiffData>' for i in range(12)
    )
    sizes = 'DimensionOrder="XYCZT" SizeX="8" SizeY="6" SizeZ="1" SizeC="1" SizeT="12" TimeIncrement="2"'
    for i, frame in enumerate(FILM):
        xml = f'<OME UUID="urn:uuid:{i}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(f"run/{i}.ome.tif", frame, description=xml, metadata=None, ome=False)
    assert_is(load("run/3.ome.tif"), FILM, t=2 * np.arange(12))
    with pytest.raises(ValueError, match="Give only this one"):
        load("run", stack="t")


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_png_of_16_bits(samples):
    deep = 300 * FILM.astype("u2")
    planes = {1: [deep], 2: [deep, ~HOLE], 3: [deep // 2, deep, deep // 3], 4: [deep // 2, deep, deep // 3, ~HOLE]}
    for i, frame in enumerate(np.stack(planes[samples], -1)):
        imagecodecs.imwrite(f"run/{i}.png", frame)
    assert_is(load("run"), np.where(HOLE & (samples % 2 == 0), np.nan, deep), "u" if samples < 3 else "green")


@pytest.mark.parametrize(("mode", "key"), [("L", 0), ("P", 0), ("RGB", (0, 0, 0)), ("I;16", 0)])
def test_a_transparent_colour_is_not_measured(mode, key):
    hole = HOLE & (np.arange(12) > 0)[:, None, None]
    for i, frame in enumerate(np.where(hole, 0, FILM)):
        Image.fromarray(frame).convert(mode).save(f"run/{i}.png", **({"transparency": key} if i else {}))
    assert_is(load("run"), np.where(hole, np.nan, FILM))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_transparent_pixels_are_not_measured(suffix, colours):
    for i, frame in enumerate(np.stack([FILM] * colours + [np.where(HOLE, 0, 128).astype("u1")], -1)):
        Image.fromarray(frame).save(f"run/{i}.{suffix}")
    assert_is(load("run"), np.where(HOLE, np.nan, FILM))


@pytest.mark.parametrize(("kind", "factor"), [("unassalpha", 1), ("assocalpha", 5), ("unspecified", None)])
@pytest.mark.parametrize(("planes", "axis"), [("contig", 3), ("separate", 1)])
def test_extra_samples_of_a_stack(kind, factor, planes, axis):
    extra = np.where(HOLE, 0, 51).astype("u1")
    data = load(appended(np.stack([FILM, extra], axis), extrasamples=[kind], planarconfig=planes, **GREY))
    if factor:
        assert_is(data, np.where(HOLE, np.nan, float(factor) * FILM))
    else:
        assert_is(data, FILM)
        assert_is(data, extra, "extra0")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_as_a_viewer_turns_them(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for suffix in ("jpg", "png"):
        paths = [f"{i}.{suffix}" for i in range(12)]
        for path, frame in zip(paths, FILM, strict=True):
            Image.fromarray(frame).save(path, exif=exif)
        shown = np.array([ImageOps.exif_transpose(Image.open(path)) for path in paths])
        assert_is(load(paths), shown)
    for compression in (None, "zlib"):
        stated = {"metadata": {"axes": "TYX", "PhysicalSizeX": 2}, "extratags": [(274, "H", 1, orientation, False)]}
        tifffile.imwrite(path := f"{compression}.ome.tif", FILM, compression=compression, **stated)
        assert_is(load(path), shown, **{"y" if orientation > 4 else "x": 2 * np.arange(8)})


def test_an_animation_is_refused():
    first, *rest = map(Image.fromarray, FILM)
    first.save("film.png", save_all=True, append_images=rest)
    with pytest.raises(ValueError, match="animation"):
        load("film.png")


def ome_frames(stamps, units="s" * 12, **stated):
    for i, (frame, stamp, unit) in enumerate(zip(FILM, stamps, units, strict=True)):
        plane = {} if stamp is None else {"Plane": {"DeltaT": [stamp], "DeltaTUnit": [unit]}}
        tifffile.imwrite(f"run/f{i}.ome.tif", frame, metadata={"axes": "YX", **plane, **stated})
    return "run"


def test_frames_keep_the_times_that_they_state():
    data = load(ome_frames([i * i for i in range(12)], ["s"] * 11 + ["min"], TimeIncrement=5))
    assert_is(data, FILM, t=[*np.arange(11) ** 2, 121 * 60])
    assert data.units["t"] == "s"
    assert_is(data := load("run", steps={"t": 2}), FILM, t=2 * np.arange(12))
    assert "t" not in data.units
    assert_is(data := load(ome_frames([0] * 12, TimeIncrement=5, TimeIncrementUnit="ms")), FILM, t=5 * np.arange(12))
    assert data.units["t"] == "ms"


@pytest.mark.parametrize("stamps", [[*range(6), *range(6)], [None, *range(11)]])
def test_frames_whose_times_do_not_rise_are_refused(stamps):
    with pytest.raises(ValueError, match=r"DeltaT .* --step t=STEP"):
        load(ome_frames(stamps))
    assert_is(load("run", coords={"t": "names"}), FILM, t=range(12))


@pytest.mark.parametrize("names", [range(7, 19), np.arange(12) / 4, "abcdefghijkl"])
def test_frames_keep_the_interval_that_they_state(names):
    for name, frame in zip(names, FILM, strict=True):
        imagej(frame, f"run/t={name}.tif", "YX", finterval=0.25, tunit="min")
    assert_is(data := load("run"), FILM, t=np.arange(12) / 4)
    assert data.units["t"] == "min"


def test_an_interval_that_the_names_contradict():
    for i, frame in enumerate(FILM):
        imagej(frame, f"run/f{5 * i}.tif", "YX", finterval=0.25)
    with pytest.raises(ValueError, match=r"--coord t=names --scale t=0\.25 --unit t=s"):
        load("run")
    assert_is(load("run", coords={"t": "names"}, scale={"t": 0.25}, units={"t": "s"}), FILM, t=1.25 * np.arange(12))
    imagej(FILM[1], "run/f5.tif", "YX", finterval=2)
    with pytest.raises(ValueError, match=r"f5.tif is .* every 2 s"):
        load("run", steps={"t": 1})


def test_films_that_each_start_anew_are_not_stacked_in_time():
    with pytest.raises(ValueError, match="start at the same time"):
        load([imagej(FILM[:6], "a1.tif"), imagej(FILM[6:], "a2.tif")], stack="t")


@pytest.mark.parametrize("magic", ["P2", "P5"])
@pytest.mark.parametrize(
    ("most", "factor", "kind"), [(200, 1, "u1"), (255, 1, "u1"), (4095, 20, ">u2"), (65535, 300, ">u2")]
)
def test_pgm_keeps_its_counts(magic, most, factor, kind):
    for i, frame in enumerate(counts := factor * FILM.astype(int)):
        body = frame.astype(kind).tobytes() if magic == "P5" else " ".join(map(str, frame.flat)).encode() + b"\n"
        Path(f"run/{i}.pgm").write_bytes(f"{magic}\n# camera\n8 6\n{most}\n".encode() + body)
    assert_is(load("run"), counts)


def test_a_palette_tiff_gives_its_indices_and_says_so():
    tifffile.imwrite("film.tif", FILM, colormap=np.arange(768, dtype=np.uint16).reshape(3, 256))
    assert_is(data := load("film.tif"), FILM)
    assert any("indices" in note for note in data.notes)
