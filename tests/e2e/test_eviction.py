"""A worker's eviction of cached images, on a real engine."""

import os
from uuid import uuid4

from blindrun_runners.images.load import has_image, load_image
from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import wait_until

SUBMIT_SCRIPT = """
from pathlib import Path
from blindrun.services.images.registration import add_image
from blindrun.services.submissions.creation import submit
team = Team.objects.get(name="Owners")
owner = team.memberships.first().user
image = add_image(owner, team, Path({archive!r}))
submit(owner, team, Phase.objects.get(), image, command="false")
result = image.image_id
"""


def test_worker_evicts_only_images_that_it_loaded(production_site, docker_client, tmp_path):
    site = production_site
    archives = [
        str(write_busybox_archive(tmp_path / f"{index}.tar", files={"marker": uuid4().hex})) for index in range(3)
    ]
    bundle = str(write_bundle(tmp_path / "bundle"))
    site.run_python(
        "from pathlib import Path\nfrom tests.support.scenario import create_scenario\n"
        f"create_scenario(Path({bundle!r}), Path({archives[0]!r}))"
    )
    external_image = load_image(docker_client, tmp_path / "1.tar", max_unpacked_bytes=1 << 30)

    def run_image(archive):
        image = site.run_python(SUBMIT_SCRIPT.format(archive=archive))
        wait_until(lambda: site.run_python("result = not Run.objects.filter(ended_at=None).exists()"))
        return image

    with site.run_worker("evicting"):
        oldest_image = run_image(archives[0])
        run_image(archives[1])
        assert has_image(docker_client, oldest_image)
        for cache_entry in (tmp_path / "evicting" / "worker" / "shelf").iterdir():
            os.utime(cache_entry, (0, 0))
        newest_image = run_image(archives[2])
    assert [has_image(docker_client, image) for image in (oldest_image, external_image, newest_image)] == [
        False,
        True,
        True,
    ]
    assert site.run_python("result = [run.cause for run in Run.objects.all()]") == ["crashed"] * 3
    for image in (external_image, newest_image):
        docker_client.api.remove_image(image)
