import pytest


@pytest.fixture(params=["filesystem", "s3"])
def storage(request, settings, tmp_path):
    """Empty storage of each kind, in a new data directory. Request it before any fixture that stores blobs."""
    from blindrun.core.home import create_home

    settings.HOME = create_home(tmp_path / "home")
    settings.FILE_UPLOAD_TEMP_DIR = settings.HOME / "scratch"
    default = {**settings.STORAGES["default"], "OPTIONS": {"location": settings.HOME / "files"}}
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        names = {"bucket_name": "BUCKET", "location": "PREFIX", "endpoint_url": "ENDPOINT_URL"}
        names |= {"access_key": "ACCESS_KEY", "secret_key": "SECRET_KEY"}
        options = {"region_name": "us-east-1", **{option: s3[f"S3_{name}"] for option, name in names.items()}}
        default = {"BACKEND": "blindrun.storage.s3.StreamingS3Storage", "OPTIONS": options}
    settings.STORAGES = {**settings.STORAGES, "default": default}
