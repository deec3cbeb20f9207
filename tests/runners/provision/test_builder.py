from uuid import uuid4

from blindrun_runners.engine.docker_api import run_and_read_output
from blindrun_runners.images.load import load_image
from blindrun_runners.provision.builder import open_builder
from tests.support.images import write_busybox_archive

DOCKERFILE = """ARG BASE
FROM ${BASE} AS first
RUN echo built > /result
FROM ${BASE} AS final
COPY --from=first /result /result
"""


def test_build_saves_target_and_removes_step_images(docker_host, docker_client, tmp_path):
    marker, context, archive = uuid4().hex, tmp_path / "context", tmp_path / "built.tar"
    base_archive = write_busybox_archive(tmp_path / "base.tar", config={"Labels": {"test": marker}})
    base = load_image(docker_client, base_archive, max_unpacked_bytes=2**30)
    context.mkdir()
    (context / "Dockerfile").write_text(DOCKERFILE)
    with open_builder(docker_host, cache_directory=tmp_path, on_status=print) as builder:
        builder.build(context, base=base, target="final", archive=archive)
    assert docker_client.api.images(all=True, quiet=True, filters={"label": f"test={marker}"}) == [base]
    built = load_image(docker_client, archive, max_unpacked_bytes=2**30)
    assert run_and_read_output(docker_client, built, "cat /result") == b"built\n"
    for image in (built, base):
        docker_client.api.remove_image(image, noprune=True)
