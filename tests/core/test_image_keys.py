import pytest

from privlabel.core.images.keys import match_keys


@pytest.mark.parametrize(
    ("keys", "images", "expected"),
    [
        (["a.jpg"], ["x/a.jpg", "a.jpg"], {"a.jpg": "a.jpg"}),
        (["C:/data/a.jpg", "b"], ["a.jpg", "x/b.png"], {"C:/data/a.jpg": "a.jpg", "b": "x/b.png"}),
        (
            ["train/1.jpg", "a/cats/2.jpg", "Val/3.jpg"],
            ["val/1.jpg", "b/cats/2.jpg", "val/3.jpg"],
            {"Val/3.jpg": "val/3.jpg"},
        ),
        (["all/y/a.jpg", "x/a"], ["x/a.jpg", "y/a.jpg"], {"all/y/a.jpg": "y/a.jpg", "x/a": "x/a.jpg"}),
        (["a.jpg", "a.png"], ["a.jpg"], {"a.jpg": "a.jpg"}),
        (["A.jpg", "a.jpg"], ["a.jpg"], {"a.jpg": "a.jpg"}),
        (["train/1.jpg", "test/1.jpg"], ["test/1.jpg"], {"test/1.jpg": "test/1.jpg"}),
        (["img_1.jpg"], ["IMG_1.JPG"], {"img_1.jpg": "IMG_1.JPG"}),
        (["1.5"], ["1.jpg", "1.5.jpg"], {"1.5": "1.5.jpg"}),
        (["7"], ["007.jpg"], {}),
    ],
)
def test_matching(keys, images, expected):
    assert {key: images[position] for key, position in match_keys(keys, images).found.items()} == expected


@pytest.mark.parametrize(
    ("keys", "images"),
    [(["a"], ["a.jpg", "a.png"]), (["a.jpg"], ["x/a.jpg", "y/a.jpg"]), (["train/1.jpg", "test/1.jpg"], ["1.jpg"])],
)
def test_an_ambiguous_key_is_not_guessed(keys, images):
    matches = match_keys(keys, images)
    assert (matches.found, matches.ambiguous) == ({}, keys)


def test_many_namesakes_match_by_their_folders():
    images = [f"train/{n}/view.jpg" for n in range(3000)]
    keys = [f"set/{image}" for image in images[:-1]] + ["2999/view.jpg", "valid/7/view.jpg"]
    assert match_keys(keys, images).found == dict(zip(keys, range(3000), strict=False))


@pytest.mark.parametrize(
    ("keys", "location", "expected"),
    [
        (["train/1.jpg"], "/set/val/1.jpg", []),
        (["train/images/1.jpg"], "/set/val/images/1.jpg", []),
        (["cats/1.jpg", "dogs/2.jpg"], "/set/dogs/1.jpg", []),
        (["train/1.jpg", "val/1.jpg"], "/set/val/1.jpg", ["val/1.jpg"]),
        (["photos/1.jpg"], "/set/moved/1.jpg", ["photos/1.jpg"]),
    ],
)
def test_the_imported_folder_is_a_folder_too(keys, location, expected):
    assert list(match_keys(keys, ["1.jpg"], locations=[location]).found) == expected
