"""Downloads that the site generates: organisers' exports of exact results, the starter kit and the client wheel."""
