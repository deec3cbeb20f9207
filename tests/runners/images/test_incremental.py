import gzip
import uuid

import pytest

from blindrun_runners.engine.docker_api import get_engine_info, run_and_read_output
from blindrun_runners.images.incremental import extend_image, load_parts, remove_image, supports_incremental_load
from tests.support.images import build_busybox_layer, build_image_config, build_tar, make_member

LIMIT = {"max_unpacked_bytes": 1 << 30}


def test_only_verified_new_layers_extend_a_loaded_image(docker_client, tmp_path):
    if not supports_incremental_load(get_engine_info(docker_client)):
        pytest.skip("needs Docker's classic image store")
    base_layer, marker = build_busybox_layer(), uuid.uuid4().hex
    new_layer, other_layer = (build_tar([make_member("marker", text)]) for text in (marker, "other"))
    (tmp_path / "base").write_bytes(base_layer)
    (tmp_path / "new").write_bytes(gzip.compress(new_layer))
    base_config = build_image_config([base_layer], {"Labels": {"test": marker}})
    base_image = load_parts(docker_client, base_config, [tmp_path / "base"], work_directory=tmp_path, **LIMIT)

    def extend(*layers):
        return extend_image(
            docker_client, build_image_config(layers), [tmp_path / "new"], base_image=base_image, **LIMIT
        )

    assert extend(base_layer, other_layer) == ""
    assert extend(other_layer, new_layer) == ""
    image = extend(base_layer, new_layer)
    assert run_and_read_output(docker_client, image, "cat /marker").decode() == marker
    for image_id in (image, base_image):
        remove_image(docker_client, image_id)
