"""Navigation in a browser."""


def click_and_load(locator):
    """Click `locator`, and wait until the page that it opens has its scripts and styles.

    A plain click waits only for the response's headers, and a later action only for its own element.
    """
    with locator.page.expect_navigation():
        locator.click()
