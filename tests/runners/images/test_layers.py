import json
import tarfile

from blindrun_runners.images.archive import verify_archive
from blindrun_runners.images.layers import add_layer
from tests.support.images import HOST_ARCHITECTURE, build_image_config, build_legacy_members, build_tar, make_member


def test_add_layer_appends_files_as_top_layer(tmp_path):
    layers = [build_tar([make_member(name, name)]) for name in ("base", "middle")]
    config = json.dumps(
        json.loads(build_image_config(layers)) | {"created": "2020-01-01T00:00:00Z", "history": []}
    ).encode()
    (tmp_path / "before.tar").write_bytes(build_tar(build_legacy_members(config, layers)))
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "top").write_text("top")
    add_layer(tmp_path / "before.tar", tmp_path / "root", tmp_path / "after.tar")
    image = verify_archive(tmp_path / "after.tar", architecture=HOST_ARCHITECTURE, max_unpacked_bytes=2**20)
    with tarfile.open(tmp_path / "after.tar") as after:
        layer_files = [after.extractfile(after.getmembers()[layer.member_index]) for layer in image.layers]
        assert [tarfile.TarFile(fileobj=layer).getnames() for layer in layer_files] == [["base"], ["middle"], ["top"]]
