import gzip
import uuid
from compression import zstd

import pytest

from blindrun_runners.errors import ImageError
from blindrun_runners.images.archive import inspect_archive
from blindrun_runners.images.load import has_image, load_image, save_image
from tests.support.images import (
    HOST_ARCHITECTURE,
    build_image_config,
    build_legacy_members,
    build_oci_members,
    build_tar,
    compute_digest,
    make_member,
    write_layers_archive,
)


@pytest.fixture
def load(docker_client, tmp_path):
    image_ids = set()

    def load(content):
        (tmp_path / "image").write_bytes(content)
        image_ids.add(image := load_image(docker_client, tmp_path / "image", max_unpacked_bytes=2**20))
        return image

    yield load
    for image in image_ids:
        docker_client.api.remove_image(image, force=True)


def create_unique_image():
    layers = [build_tar([make_member("weights", uuid.uuid4().hex)])]
    return build_image_config(layers), layers


def test_load_does_not_move_tag_of_another_image(load, docker_client):
    tag = f"test-{uuid.uuid4()}:latest"
    tagged_image = load(build_tar(build_legacy_members(*create_unique_image())))
    docker_client.api.tag(tagged_image, *tag.split(":"))
    second_image = load(build_tar(build_legacy_members(*create_unique_image(), tag=tag)))
    assert docker_client.images.get(tag).id == tagged_image != second_image
    assert docker_client.images.get(second_image).tags == []


def test_config_of_loaded_image_is_rejected_without_its_layers(load):
    config, layers = create_unique_image()
    load(build_tar(build_legacy_members(config, layers)))
    with pytest.raises(ImageError, match="does not match"):
        load(build_tar(build_legacy_members(config, [bytes(1024)])))


def test_compressed_oci_archive_is_loaded_and_saved(load, docker_client, tmp_path):
    _, [layer] = create_unique_image()
    config = build_image_config([layer, layer])
    archive = gzip.compress(build_tar(build_oci_members((config, [layer]), compress=zstd.compress)))
    image = load(archive)
    assert has_image(docker_client, image)
    assert load(archive) == image
    save_image(docker_client, image, tmp_path / "saved.tar")
    saved = inspect_archive(tmp_path / "saved.tar", architecture=HOST_ARCHITECTURE, max_unpacked_bytes=2**20)
    assert saved.image_id == compute_digest(config)


def test_layer_rejected_by_engine_raises_image_error(load):
    layers = [build_tar([make_member("link", type=b"1", linkname="missing")])]
    with pytest.raises(ImageError, match="Docker rejected"):
        load(build_tar(build_legacy_members(build_image_config(layers), layers)))


@pytest.mark.parametrize("name", ["no-such-image", "Not A Name", "UPPER", "a/../../info", ""])
def test_save_rejects_unknown_image(docker_client, tmp_path, name):
    assert not has_image(docker_client, name)
    with pytest.raises(ImageError, match="docker images"):
        save_image(docker_client, name, tmp_path / "saved.tar")
    assert list(tmp_path.iterdir()) == []


def test_foreign_architecture_loads_only_if_emulated(docker_client, tmp_path):
    path = write_layers_archive(tmp_path / "image.tar", create_unique_image()[1], architecture="s390x")
    with pytest.raises(ImageError, match="--platform"):
        load_image(docker_client, path, max_unpacked_bytes=2**20)
    image = docker_client.images.get(
        load_image(docker_client, path, max_unpacked_bytes=2**20, emulated_architecture="s390x")
    )
    image.remove()
    assert image.attrs["Architecture"] == "s390x"
