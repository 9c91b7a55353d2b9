"""The image loader, which needs no PyTorch."""

import numpy as np
import pytest
from conftest import script
from paceline import DataError, _native


def pixels(path, size):
    loaded = next(_native.Images.unlabelled([path]).batches(size, 1, (0, 1), None, "none", 1))[1]
    return np.frombuffer(loaded, np.uint8).reshape(size, size, 3)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_step_has_the_same_pixels_whatever_the_ranks(cifar):
    images = _native.Images.labelled(cifar, False)
    whole = list(images.batches(20, 8, (0, 1), (3, 1), "crop-flip", 1))
    shares = [images.batches(20, 8, (rank, 3), (3, 1), "crop-flip", 2) for rank in range(3)]
    assert sorted(image for step in whole for image in step[0]) == list(range(41))
    for step, *parts in zip(whole, *shares, strict=True):
        assert step[1] == b"".join(part[1] for part in parts)


def test_a_truncated_file_is_refused(cifar):
    cifar.write_bytes(cifar.read_bytes()[: 3073 * 9])
    with pytest.raises(DataError, match="a.bin is truncated"):
        _native.Images.labelled(cifar, False)


def test_pictures_are_pillows_and_a_broken_one_is_named(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    picture = pillow.merge("RGB", [pillow.linear_gradient("L").rotate(90 * turn) for turn in range(3)])
    for name, mode in [("a.png", "RGB"), ("b.png", "P"), ("c.png", "LA"), ("d.jpg", "RGB"), ("e.JPG", "L")]:
        picture.convert(mode).save(path := tmp_path / name)
        for size in (40, 200):
            ours = next(_native.Images.unlabelled([path]).batches(size, 1, (0, 1), None, "none", 1))[1]
            theirs = np.asarray(pillow.open(path).convert("RGB").resize((size, size), pillow.BILINEAR), dtype=int)
            assert np.abs(np.frombuffer(ours, np.uint8) - theirs.ravel()).mean() < 1.5
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(DataError, match=name):
            next(_native.Images.unlabelled([path]).batches(200, 1, (0, 1), None, "none", 1))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_pictures_are_turned_upright_as_pillow_turns_them(tmp_path, name):
    pillow, operations = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageOps")
    rows, columns = np.mgrid[:32, :48]
    picture = pillow.fromarray(np.stack([8 * rows, 5 * columns, 0 * rows], axis=2).astype(np.uint8))
    for turn in range(1, 9):
        exif = pillow.Exif()
        exif[0x0112], exif.endian = turn, "<>"[turn % 2]
        picture.save(tmp_path / name, exif=exif, quality=98)
        operations.exif_transpose(pillow.open(tmp_path / name)).save(tmp_path / "upright.png")
        assert np.abs(pixels(tmp_path / name, 32) - pixels(tmp_path / "upright.png", 32).astype(int)).mean() < 2, turn


def test_each_folder_is_a_class(tmp_path):
    touch(tmp_path, "dog/b.JPG", "dog/puppies/a.png", "cat/a.jpeg", "cat/notes.txt", "stray.png")
    touch(tmp_path, "cat/._a.jpeg", "cat/Thumbs.db", ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png")
    images = _native.Images.labelled(tmp_path, False)
    assert (images.classes(), images.labels()) == (["cat", "dog"], [0, 1, 1])
    assert images.names() == [str(tmp_path / name) for name in ("cat/a.jpeg", "dog/b.JPG", "dog/puppies/a.png")]
    assert sorted(path.name for path in images.left_out()) == ["notes.txt", "stray.png"]


def test_a_folder_may_hold_both_parts(tmp_path):
    touch(tmp_path, "train/cat/a.png", "train/dog/a.png", "val/dog/a.png")
    assert [_native.Images.labelled(tmp_path, is_test).classes() for is_test in (False, True)] == [
        ["cat", "dog"],
        ["dog"],
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("dog/notes.txt", "dog is an empty class"), ("cat/b.webp", "b.webp is neither")]
)
def test_a_class_that_would_lose_images_is_refused(tmp_path, name, cause):
    touch(tmp_path, "cat/a.png", name)
    with pytest.raises(DataError, match=cause):
        _native.Images.labelled(tmp_path, False)


def test_without_the_extra_the_message_says_what_to_install():
    hidden = "import sys; sys.modules.update(torch=None, timm=None, safetensors=None)\n"
    done = script(hidden + "from paceline.vision.__main__ import main; sys.exit(main(['classify', 'm', 'a.png']))")
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert done.stderr.endswith(": pip install torch timm safetensors\n")
    assert script(hidden + "import paceline.torch").stderr.endswith(": pip install torch\n")
