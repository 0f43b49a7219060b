from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import get_shared_path
from synthetic import encode_image, open_bytes


@given(st.integers(1, 100))
def test_the_quality_of_a_jpeg_is_read_from_its_tables(quality):
    assert open_bytes(encode_image(Image.new("RGB", (8, 8)), quality=quality)).encoding.quality == quality


def test_only_the_heif_file_of_a_camera_is_recognized_as_such():
    paths = (get_shared_path(f"data/formats/heic/{name}") for name in ("IMG_2927.heic", "samplefilehub.heif"))
    assert [open_bytes(path.read_bytes()).encoding.is_camera_heif for path in paths] == [True, False]
