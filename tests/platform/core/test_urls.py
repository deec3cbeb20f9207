import pytest

from blindrun.core.urls import normalise_site_url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Example.org/tasks/a/ ", "https://example.org"),
        ("localhost:8000", "http://localhost:8000"),
        ("HTTPS://name:word@example.org:443/", "https://example.org"),
    ],
)
def test_site_url_is_normalised_to_its_origin(text, expected):
    assert normalise_site_url(text) == expected
