"""The `try` command with software written for PAN's profiling task."""

import json
import os
import subprocess
import sys
import uuid

from blindrun_runners.images.load import load_image
from tests.support.images import write_busybox_archive
from tests.tasks.pan_files import write_release

# Classifies by the English keyword only, and fails if its input contains a label.
PAN_SOFTWARE = r"""#!/bin/sh
while getopts i:o: flag; do case $flag in i) input=$OPTARG;; o) output=$OPTARG;; esac; done
if grep -r -e class= -e ::: "$input"; then exit 1; fi
for lang in en es; do
    mkdir "$output/$lang"
    for feed in "$input/$lang"/*.xml; do
        id=$(basename "$feed" .xml)
        if grep -q rude "$feed"; then type=1; else type=0; fi
        printf '<author id="%s"\n  lang="%s"\n  type="%s"\n/>\n' "$id" $lang $type > "$output/$lang/$id.xml"
    done
done
"""


def test_software_written_for_pan_runs_unchanged(tmp_path, docker_host, docker_client):
    def run_blindrun(*arguments):
        command, environment = [sys.executable, "-m", "blindrun", *arguments], os.environ | {"DOCKER_HOST": docker_host}
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    write_release(tmp_path / "release")
    run_blindrun("prepare", "pan21", "release", "-o", "bundle.zip")
    config = {"Labels": {"test": uuid.uuid4().hex}}
    archive = write_busybox_archive(tmp_path / "image.tar", files={"/software": PAN_SOFTWARE}, config=config)
    image = load_image(docker_client, archive, max_unpacked_bytes=2**30)
    try:
        command = "/software -i $inputDataset -o $outputDir"
        stdout = run_blindrun("try", "bundle.zip", "--image", image, "--command", command, "--split", "test", "--json")
    finally:
        docker_client.api.remove_image(image)
    result = json.loads(stdout)
    assert result["metrics"]["mean_accuracy"]["value"] == 0.75
    assert [result["slices"][f"lang={lang}"]["accuracy"]["value"] for lang in ("en", "es")] == [1, 0.5]
