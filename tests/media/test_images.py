"""What Read makes of an image."""

import random
import stat

import pytest
from PIL import ExifTags, Image

from clew.engine.size.counting import weigh_media
from clew.tools.base import ToolError
from clew.tools.files.contents import digest_of
from clew.tools.files.read import read_whole
from clew.tools.media.attach import media_from
from support.media import claiming, noise, plain, saved


def is_near(pixel, colour):
    return all(abs(one - other) < 30 for one, other in zip(pixel, colour, strict=True))


def test_an_ordinary_image_is_stored_once_privately_and_as_it_is(read, project):
    output = read("shot.png", plain())
    assert output.body == f"[shot.png: an image of 280x140 pixels, in {len(plain())} bytes.]"
    assert output.facts[0].digest == digest_of(project / "shot.png")
    read("copy.png", plain())
    (stored,) = (read.files.folder / "media").iterdir()
    assert (stored.read_bytes(), stat.S_IMODE(stored.stat().st_mode)) == (plain(), 0o600)
    assert read_whole(project / "shot.png", 10_000) is None


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF"])
def test_each_format_becomes_one_that_every_provider_takes(read, format):
    image = read.image(f"a.{format}", plain(size=(64, 64), format=format))
    assert image.format in ("PNG", "JPEG")
    assert is_near(image.getpixel((9, 9)), (255, 0, 0))


def test_the_contents_decide_and_not_the_name(read):
    assert read.image("photo.png", plain(format="JPEG")).format == "JPEG"
    assert read.image("download", plain()).format == "PNG"
    assert read("pointer.png", b"version 1\noid sha256:ab\n").body == "1\tversion 1\n2\toid sha256:ab"
    assert read("notes.txt", b"GIF89a is a format\n").body == "1\tGIF89a is a format"
    assert read("empty.png", b"").outcome == "empty"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("width", [200, 4400])
def test_a_photograph_is_turned_upright_and_loses_its_metadata(read, format, width):
    lying = Image.new("RGB", (width, width // 4), "blue")
    lying.paste("red", (0, 0, width // 2, width // 4))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "someone"
    image = read.image(f"a.{format}", saved(lying, format, exif=exif))
    assert image.height == image.width * 4
    assert is_near(image.getpixel((image.width - 5, 5)), (255, 0, 0))
    assert is_near(image.getpixel((5, image.height - 5)), (0, 0, 255))
    assert not image.getexif()
    assert f"{width // 4}x{width} pixels" in read(f"a.{format}").body


@pytest.mark.parametrize("size", [(3840, 2160), (2000, 2000), (30_000, 3), (1, 9_000)])
def test_a_large_image_is_scaled_and_says_so(read, size):
    output = read("large.png", plain(size=size))
    (media,) = output.media
    assert max(media.width, media.height) <= 2000
    assert -(-media.width // 28) * -(-media.height // 28) <= 4784
    assert f"scaled to {media.width}x{media.height}" in output.body


def test_an_image_is_priced_by_its_pixels_and_keeps_to_the_budget(read):
    light, heavy = (read("a.png", data).media[0] for data in (plain(size=(560, 560)), noise(size=(560, 560))))
    assert heavy.size > 100 * light.size
    assert 400 <= weigh_media(light) == weigh_media(heavy) < 420
    assert read.image("noisy.png", noise(size=(1800, 1800))).format == "JPEG"
    read.budget = 1_000
    output = read("noisy.png")
    assert 800 < read.meter.tokens(weigh_media(output.media[0])) + read.meter.count(output.body) <= 1_000


def test_what_is_drawn_stays_visible_whatever_the_mode(read):
    for ink in ("white", "black"):
        logo = Image.new("RGBA", (40, 40))
        logo.paste(ink, (0, 0, 20, 40))
        image = read.image("logo.png", saved(logo))
        assert not is_near(image.getpixel((5, 5)), image.getpixel((35, 5)))
    deep = Image.new("I;16", (40, 40), 1_000)
    deep.paste(Image.new("I;16", (20, 40), 50_000))
    image = read.image("deep.png", saved(deep))
    assert image.getpixel((5, 5))[0] - image.getpixel((35, 5))[0] > 150
    for mode, format in [("CMYK", "JPEG"), ("1", "PNG"), ("P", "PNG"), ("LA", "PNG"), ("F", "TIFF")]:
        assert read.image(f"a.{format}", saved(Image.new(mode, (9, 9)), format)).mode == "RGB"


def test_an_animation_gives_its_first_frame_and_says_so(read):
    data = plain(format="GIF", save_all=True, append_images=[Image.new("RGB", (280, 140), "blue")])
    assert read.image("a.gif", data).getpixel((0, 0)) == (255, 0, 0)
    assert "first of its frames" in read("a.gif").body


@pytest.mark.parametrize(
    "contents",
    [noise()[:5_000], plain(format="JPEG")[:-300], b"\x89PNG and no more", b"\0" * 100],
    ids=["cut-png", "cut-jpeg", "signature", "zeros"],
)
def test_a_corrupt_image_is_refused_and_not_stored(read, contents):
    assert "bad.png is corrupt" in read.refusal("bad.png", contents)
    assert not read.files.folder.exists()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_a_decompression_bomb_is_refused_before_it_is_decoded(read, side):
    assert "decompression bomb" in read.refusal("bomb.png", claiming(side, side))


def test_damage_anywhere_gives_a_sound_image_or_a_refusal(read):
    chance, refused = random.Random(0), 0
    for format in ["PNG", "JPEG", "GIF", "WEBP", "BMP"] * 40:
        data = bytearray(plain(size=(32, 32), format=format))
        data[chance.randrange(min(len(data), 200))] = chance.randrange(256)
        try:
            read.image(f"a.{format}", data).load()
        except ToolError:
            refused += 1
    assert 0 < refused < 200


def test_a_format_that_would_run_a_program_is_not_opened(read):
    with pytest.raises(ToolError, match="not in a format that can be read"):
        media_from(plain(format="EPS"), "the tool's image", read.context)


def test_a_png_whose_optional_chunk_is_damaged_is_shown_as_a_browser_would(read):
    png = plain()
    damaged = png[:33] + b"\0\0\0\2tEXta\0\xde\xad\xbe\xef" + png[33:]

    assert len(read("odd.png", damaged).media) == 1
