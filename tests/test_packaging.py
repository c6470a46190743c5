"""What a wheel would hold. `make test-install` installs one."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_data_file_is_package_data_and_every_module_is_in_a_package():
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    listed = {
        path
        for package, patterns in tools["package-data"].items()
        for pattern in patterns
        for path in ROOT.joinpath(*package.split(".")).glob(pattern)
    }
    files = {path for top in tools["packages"]["find"]["include"] for path in ROOT.glob(f"{top[:-1]}/**/[!.]*.*")}
    assert {path for path in files if path.suffix not in (".py", ".pyc")} == listed
    assert all(path.with_name("__init__.py") in files for path in files if path.suffix == ".py")
