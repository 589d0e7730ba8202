"""Each planted fault is found, in its file and in no other."""

import os
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.dataset.sets import RANDOM, faults, mask, pairs, paletted, photo, report, run, save
from tests.support import oomph

IMAGE, MASK = "set/images/3.png", "set/masks/3.png"


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[: os.path.getsize(path) * 2 // 3])


def png(path, width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", data) + chunk(b"IEND", b""))


def float_tiff(path, pixels, compression=1):
    height, width, bands = pixels.shape
    tags = {256: width, 257: height, 258: 32, 259: compression, 262: 2, 273: 8, 277: bands, 279: pixels.nbytes, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    Path(path).write_bytes(b"II*\0" + struct.pack("<I", 8 + pixels.nbytes) + pixels.tobytes() + directory)


PLANTED = [
    ("constant", IMAGE, lambda: save(IMAGE, photo() * 0)),
    ("constant", IMAGE, lambda: save(IMAGE, Image.new("RGB", (32, 24), (200, 0, 0)))),
    ("broken", IMAGE, lambda: cut(IMAGE)),
    ("broken", IMAGE, lambda: cut(save(IMAGE, photo(), format="JPEG"))),
    ("broken", IMAGE, lambda: Path(IMAGE).write_text("<html>404</html>")),
    ("broken", MASK, lambda: Path(MASK).write_bytes(b"")),
    ("missing", IMAGE, lambda: (os.remove(IMAGE), os.symlink("gone", IMAGE))),
    ("too-large", IMAGE, lambda: png(IMAGE, 60000, 60000, 8, 2, [])),
    ("mixed-channels", IMAGE, lambda: save(IMAGE, photo(channels=1))),
    ("mixed-channels", IMAGE, lambda: save(IMAGE, photo(channels=4))),
    ("mixed-depths", IMAGE, lambda: png(IMAGE, 32, 24, 16, 2, (photo() * 257.0).astype(">u2"))),
    ("mixed-ranges", IMAGE, lambda: save(IMAGE, photo() // 128)),
    ("size-mismatch", MASK, lambda: save(MASK, mask(width=31))),
    ("size-outlier", IMAGE, lambda: (save(IMAGE, photo(320, 240)), save(MASK, mask(width=320, height=240)))),
    ("no-target", IMAGE, lambda: os.remove(MASK)),
    ("no-input", MASK, lambda: os.remove(IMAGE)),
    ("zero-and-255", MASK, lambda: save(MASK, mask((0, 255)))),
    ("blurred-mask", MASK, lambda: save(MASK, mask((0, 255, 0)), format="JPEG")),
    ("label-out-of-range", MASK, lambda: save(MASK, mask((0, 3)))),
    ("label-out-of-range", MASK, lambda: save(MASK, mask((0, 1, 255)))),
    ("label-out-of-range", MASK, lambda: save(MASK, paletted((0, 9)))),
    ("label-out-of-range", MASK, lambda: save(MASK, mask().astype(np.uint16) * 300)),
]


@pytest.mark.parametrize(("fault", "path", "plant"), PLANTED, ids=[case[0] for case in PLANTED])
def test_planted_in_pairs(fault, path, plant):
    pairs()
    plant()
    assert faults("set", "--classes", 3) == {fault: [path]}


def test_masks_that_are_all_0_and_255_are_a_fault_only_against_classes():
    pairs(labels=(0, 255))
    assert len(faults("set", "--classes", 2)["zero-and-255"]) == 8
    assert faults("set") == {} and "divide them by 255" in run("set").stdout
    save(MASK, mask((0, 1)))
    assert "zero-and-255" in faults("set")


def test_a_label_can_be_ignored():
    pairs()
    save(MASK, mask((0, 1, 255)))
    assert faults("set", "--classes", 3, "--ignore-label", 255) == {}


def test_colours_and_palettes():
    pairs()
    for number in range(8):
        save(f"set/masks/{number}.png", paletted((0, 1, 2)))
    save(MASK, paletted((0, 1, 2), ((0, 0, 0), (0, 128, 0), (128, 0, 0))))
    assert faults("set", "--classes", 3) == {"mixed-palettes": [MASK]}
    save(MASK, paletted((0, 1, 2)).convert("RGB"))
    assert faults("set", "--classes", 3) == {"colour-mask": [MASK], "mixed-channels": [MASK]}


def test_a_turned_photo_is_named_as_the_reason():
    pairs("set/images/{}.jpg")
    turned = Image.Exif()
    turned[0x0112] = 6
    save("set/images/3.jpg", photo(24, 32), exif=turned)
    (file,) = report("set")["findings"][0]["files"]
    assert "EXIF" in file["detail"] and (file["path"], file["partner"]) == (MASK, "set/images/3.jpg")


@pytest.mark.parametrize(("suffix", "channels"), [("npy", 3), ("tif", 1), ("tif", 3)])
def test_floats(suffix, channels):
    def write(number, pixels):
        pixels = pixels.astype(np.float32)
        (float_tiff if suffix == "tif" and channels == 3 else save)(f"set/{number}.{suffix}", pixels)

    os.mkdir("set")
    for number in range(6):
        write(number, photo(channels=channels) / 255)
    assert report("set")["verdict"] == "ok"
    write(1, np.where(photo(channels=channels) > 250, np.nan, photo(channels=channels) / 255))
    write(2, np.where(photo(channels=channels) > 250, -np.inf, 0.5))
    write(3, photo(channels=channels))
    cut(f"set/4.{suffix}")
    expected = {"non-finite": [1, 2], "mixed-ranges": [3], "broken": [4]}
    assert faults("set") == {fault: [f"set/{n}.{suffix}" for n in numbers] for fault, numbers in expected.items()}


def test_what_cannot_be_decoded_is_not_called_damaged_or_fine():
    float_tiff("packed.tif", RANDOM.random((8, 8, 3), np.float32), compression=5)
    assert report("packed.tif")["verdict"] == "cannot-tell"


def test_examples_inside_arrays_are_named():
    x, y = RANDOM.random((30, 16, 16)), np.arange(29) % 11
    x[4, 0, 0], x[9], x[20] = np.nan, 0, x[20] * 255
    np.savez("all.npz", images=x, labels=y)
    found = {f["fault"]: f["files"][0]["detail"] for f in report("all.npz", "--classes", 10)["findings"]}
    assert found.pop("non-finite").endswith("example 4") and found.pop("constant") == "example 9"
    assert "first 20" in found.pop("mixed-ranges") and set(found) == {"label-out-of-range", "size-mismatch"}
    assert faults(save("y.npy", y), "--classes", 10) == {"label-out-of-range": ["y.npy"]}


class Marks:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([Marks()]))
    np.savez("b.npz", x=np.array([Marks()]))
    Path("c.npy").write_bytes(pickle.dumps(Marks()))
    assert faults(".") == {"pickled": ["./a.npy", "./b.npz", "./c.npy"]}
    assert not os.path.exists("unpickled")


def test_class_folders_that_disagree():
    for folder in ("train/ant", "train/bee", "train/cat", "val/ant", "val/cat"):
        save(f"set/{folder}/1.png", photo())
    os.mkdir("set/train/dog")
    assert faults("set", "--classes", 2) == {"class-folders": ["set/train/bee", "set/train/cat", "set/train/dog"]}


def test_the_largest_founding_image_is_read():
    save("set/big.jpg", Image.linear_gradient("L").resize((6000, 4000)))
    answer = report("set")
    assert (answer["verdict"], answer["data"]["sizes"]["largest"]["width"]) == ("ok", 6000)


def test_damage_anywhere_gives_an_answer():
    wholes = [save(f"whole/0.{suffix}", photo()) for suffix in ("png", "jpg", "tif", "bmp", "gif", "webp", "npy")]
    np.savez("whole/0.npz", x=photo())
    os.mkdir("set")
    for whole in (*wholes, Path("whole/0.npz")):
        for number in range(20):
            data = bytearray(whole.read_bytes())
            data[RANDOM.integers(150) * RANDOM.choice([1, -1])] = RANDOM.integers(256)
            Path(f"set/{number}{whole.suffix}").write_bytes(data)
    assert report("set", "--max-pixels", 100_000)["data"]["files"] == 160


def test_workers_agree_and_odd_names_stay_text():
    pairs(count=40)
    save(os.fsdecode(b"set/images/<b>\x1b[2J\xff\n.png"), photo() * 0)
    alone, shared = (oomph("data", "set", "--format", "json", "--jobs", jobs) for jobs in (1, 2))
    assert alone.stdout == shared.stdout and shared.returncode == 1 and not shared.stderr
    page = run("set", "--format", "html").stdout
    assert "\x1b" not in run("set").stdout and "images/<b>" not in page and "images/&lt;b&gt;" in page


def test_the_report_never_replaces_an_image():
    pairs()
    assert run("set", "-o", IMAGE).exit_code == 2 and Image.open(IMAGE).size == (32, 24)


def test_masks_that_are_all_in_the_classes_colours_are_no_fault():
    pairs()
    for number in range(8):
        save(f"set/masks/{number}.png", paletted((0, 1, 2)).convert("RGB"))
    assert faults("set", "--classes", 2) == faults("set", "--classes", 3) == {}
    assert "in colours" in " ".join(report("set", "--classes", 3)["notes"])
    save(MASK, photo())
    assert MASK in faults("set", "--classes", 3)["colour-mask"]


def test_images_that_rule_out_the_card():
    large = Image.linear_gradient("L").resize((2400, 2400))
    for path in ("set/images/0.png", "set/masks/0.png", "sorted/cat/0.png", "sorted/dog/0.png"):
        save(path, large.point(lambda value: value > 128) if "masks" in path else large)
    assert faults("set", "--gpu", "gtx 950m") == {"too-large-for-card": ["set/images/0.png"]}
    assert report("set", "--gpu", "gtx 950m")["findings"][0]["basis"] == "inferred"
    assert faults("set", "--gpu", "t4") == faults("sorted", "--gpu", "gtx 950m") == {}


def test_a_list_of_ids_in_a_voc_folder():
    for number in range(3):
        save(f"VOC/JPEGImages/00{number}.jpg", photo())
    Path("VOC/ImageSets/Main").mkdir(parents=True)
    Path("VOC/ImageSets/Main/trainval.txt").write_text("000\n001\n002\n003\n")
    assert faults("VOC/ImageSets/Main/trainval.txt") == {"missing": ["VOC/JPEGImages/003.jpg"]}
