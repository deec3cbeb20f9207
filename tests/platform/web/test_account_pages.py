"""allauth's pages have the site's wording."""

import re

from django.utils.html import strip_tags

PUBLIC_PATHS = (
    *("login/", "signup/", "confirm-email/", "confirm-email/invalid/"),
    *("password/reset/", "password/reset/done/", "password/reset/key/1-invalid/", "password/reset/key/done/"),
)


def test_headings_labels_and_buttons_are_in_sentence_case(scenario, client):
    pages = {path: client.get(f"/accounts/{path}").text for path in PUBLIC_PATHS}
    client.force_login(scenario.owner)
    pages |= {path: client.get(f"/accounts/{path}", follow=True).text for path in ("password/change/", "email/")}
    for path, page in pages.items():
        texts = [strip_tags(html).strip() for _, html in re.findall(r"<(h1|label|button)\b.*?>(.*?)</\1>", page, re.S)]
        assert texts, path
        assert [text for text in texts if re.search(r" [A-Z]|:$", text)] == [], path
        assert "contact us" not in page, path
