import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun.code.requirements import parse_requirements, read_requirements, split_hashes
from blindrun_tasks.errors import InputError

HASH = "a" * 64


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_equivalent_files_give_one_normal_form(tmp_path, encoding):
    text = f"# café\r\nZeta_Pkg [fast] >= 2 # why\r\n\r\nalpha==1.0+cpu ; os_name=='posix' \\\r\n  --hash=sha256:{HASH}"
    (tmp_path / "requirements.txt").write_bytes(text.encode(encoding))
    expected = f'alpha==1.0+cpu; os_name == "posix" --hash=sha256:{HASH}\nzeta-pkg[fast]>=2\n'
    assert read_requirements(tmp_path / "requirements.txt") == expected


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        *((line, "has an option") for line in ["-e .", "-r other.txt", "--index-url x", "-f .", "--no-binary :all:"]),
        *((line, "has an option") for line in ["alpha --config-settings=a=b", "alpha --hash=md5:00", "--pre"]),
        *((line, "URL or a path") for line in ["alpha @ https://example.invalid/a.whl", "git+ssh://example.invalid"]),
        *((line, "URL or a path") for line in [".", "./alpha", "vendor/alpha", "..", "C:\\alpha", "file:alpha"]),
        *((line, "names a file") for line in ["alpha-1.0-py3-none-any.whl", "alpha-1.0.tar.gz", "alpha.ZIP"]),
        *((line, "not a valid") for line in ["${NAME}", "alpha=1", "alpha beta", "älpha", "a;" + "(" * 490]),
    ],
)
def test_anything_but_a_named_package_is_rejected(line, problem):
    with pytest.raises(InputError, match=f"line 2: .*{problem}"):
        parse_requirements(f"numpy\n{line}\n")


def test_requirement_count_is_limited():
    with pytest.raises(InputError, match="at most 500"):
        parse_requirements("\n".join(f"package{index}" for index in range(501)))


FRAGMENTS = ["alpha", "b.whl", "==1", "===x", "[x]", " ", "\n", "\\\n", "#", ";", "os_name=='", "'", "-e", "@", "/"]


@given(st.lists(st.sampled_from([*FRAGMENTS, f" --hash=sha256:{HASH}", "\x0b", "\u2028"]), max_size=10).map("".join))
def test_accepted_text_is_stable_and_names_no_location(text):
    try:
        normalised = parse_requirements(text)
    except InputError:
        return
    assert parse_requirements(normalised) == normalised
    for requirement, _ in map(split_hashes, normalised.splitlines()):
        assert requirement.url is None
        assert not set("./") & set(requirement.name)
