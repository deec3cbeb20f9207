"""One submission, from its image archive to its score. `make test-engines` runs it on every engine."""

import pytest

from blindrun_runners.engine.isolation import get_isolation_mode
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, wait_until


@pytest.mark.slow
def test_worker_runs_submission_and_site_scores_it(tmp_path, docker_host, docker_client):
    bundle, archive = write_bundle(tmp_path / "bundle"), write_busybox_archive(tmp_path / "image.tar")
    options = [] if get_isolation_mode(docker_client.info()) else ["--own-images-only"]
    with Site(tmp_path, docker_host) as site:
        site.run_python(
            "from pathlib import Path; from tests.support.scenario import create_scenario\n"
            f"create_scenario(Path({str(bundle)!r}), Path({str(archive)!r})).submit(command={GOOD_COMMAND!r})"
        )
        with site.run_worker("worker", options=options):
            query = "result = [score.metrics['accuracy']['value'] for score in Score.objects.filter(run__hidden=True)]"
            assert wait_until(lambda: site.run_python(query)) == [pytest.approx(0.9)]
        assert site.run_python("result = [attempt.number for attempt in Attempt.objects.all()]") == [1, 1]
