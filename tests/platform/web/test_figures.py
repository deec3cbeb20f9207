import shutil
import zipfile
from io import BytesIO

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from tests.support.bundles import generate_items

PNG = b"\x89PNG\r\n\x1a\n pixels"
SVG = b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


@pytest.fixture
def write_figures(bundle, tmp_path):
    def write_figures(files, sources=None):
        root = shutil.copytree(bundle, tmp_path / "bundle", dirs_exist_ok=True)
        for name, content in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(content)
        (root / "README.md").write_text("\n\n".join(f"![Figure]({source})" for source in sources or files))
        return root

    return write_figures


def test_figures_are_shown_and_included_in_the_bundle_download(scenario, client, write_figures):
    files = {"plot.png": PNG, "img/diagram.svg": SVG}
    task, _ = create_task(scenario.organiser, write_figures(files), slug="figures")
    urls = {name: f"/tasks/figures/figures/{digest}" for name, digest in task.figures.items()}
    assert client.get(urls["plot.png"]).status_code == 404  # The task is a draft.

    client.force_login(scenario.organiser)
    page = client.get("/tasks/figures/").text
    with zipfile.ZipFile(BytesIO(client.get("/tasks/figures/data/bundle.zip").getvalue())) as archive:
        for name, content in files.items():
            assert f'src="{urls[name]}"' in page
            assert client.get(urls[name]).getvalue() == content
            assert archive.read(name) == content
    response = client.get(urls["img/diagram.svg"])
    assert response["Content-Type"] == "image/svg+xml"
    assert "sandbox" in response["Content-Security-Policy"]
    assert response.getvalue() == SVG
    assert client.get(f"/tasks/figures/figures/{task.splits.get(name='test').revision.truth}").status_code == 404


def test_push_reports_each_figure_that_cannot_be_shown(scenario, write_figures):
    files = {"splits/test/labels.png": PNG, "table.png": b"id,label", "plot.png": PNG}
    sources = [*files, "missing.png", "../outside.png", "/etc/absolute.png", "https://example.org/remote.png"]
    messages = update_from_bundle(scenario.organiser, scenario.task, write_figures(files, sources))
    assert list(scenario.task.figures) == ["plot.png"]
    assert sum("cannot show the figure" in message for message in messages) == len(sources) - 1


def test_figure_with_hidden_texts_is_rejected(scenario, write_figures):
    texts = "".join(f"<text>{item['text']}</text>\n" for item in generate_items("test"))
    with pytest.raises(RuleViolationError, match=r"figure “items\.svg”"):
        create_task(scenario.organiser, write_figures({"items.svg": f"<svg>{texts}</svg>".encode()}), slug="leak")
