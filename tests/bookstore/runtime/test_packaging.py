"""What is installed: every file that the application reads, and every library that it imports."""

import ast
import re
import sys
from importlib.metadata import packages_distributions
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

from bookstore.runtime.environment import PROJECT_ROOT
from tests.bookstore.runtime.operator import Operator

PACKAGES = ("assistant", "audit", "bookstore", "reviews")
# Django loads it by the name in MIDDLEWARE.
NAMED_IN_SETTINGS = {"whitenoise"}
# The extras for hosted models install it.
OPTIONAL = {"pydantic-ai-slim"}


def test_wheel_has_every_file_and_runs_outside_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(PROJECT_ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packaged = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packaged == {
        str(path.relative_to(PROJECT_ROOT))
        for directory in (*PACKAGES, "templates")
        for path in (PROJECT_ROOT / directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    operator = Operator(tmp_path / "elsewhere", PYTHONPATH=str(tmp_path / "site"))
    operator.succeed("check")
    assert str(tmp_path / "site") in operator.succeed("findstatic", "assistant/chat.js")


def test_requirements_match_imports():
    running, _, _testing = (PROJECT_ROOT / "requirements.txt").read_text().partition("\n\n")
    listed = {
        normalize_name(re.match(r"[\w-]+", line)[0])
        for line in running.splitlines()
        if line[0] != "#"
    }
    distributions = packages_distributions()
    imported = {
        normalize_name(distributions[module][0])
        for module in set(iter_imported_modules()) - sys.stdlib_module_names - set(PACKAGES)
    }
    assert listed | OPTIONAL == imported | NAMED_IN_SETTINGS


def normalize_name(distribution):
    return distribution.lower().replace("_", "-")


def iter_imported_modules():
    for package in PACKAGES:
        for file in (PROJECT_ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]
