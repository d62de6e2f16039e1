"""What is built and installed, and what the docs say of it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import click
import pytest

from tests.support.paths import ROOT
from workers.cli import cli
from workers.operations import tool_schemas


@pytest.mark.parametrize("source", ["folder", "git"])
def test_it_installs_and_runs_outside_the_checkout(product, source):
    """Pip builds a wheel either way. The heavy dependencies are borrowed from the tests' own environment."""
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is no git checkout")
    target = product.root / "environment"
    venv.create(target, symlinks=os.name != "nt")
    paths = sysconfig.get_paths(vars={"base": target, "platbase": target})
    python = shutil.which("python", path=paths["scripts"])
    wanted = f"git+{ROOT.as_uri()}" if source == "git" else ROOT
    install = ["--python", python, "install", "--quiet", "--no-deps", "--no-build-isolation", wanted]
    Path(paths["purelib"], "borrowed.pth").write_text(str(Path(click.__file__).parents[1]))
    subprocess.run([sys.executable, "-m", "pip", *install, "--ignore-installed"], check=True, cwd=product.root)
    command = shutil.which("evolving-memory", path=paths["scripts"])
    for arguments in (["setup"], ["doctor"]):
        subprocess.run([command, *arguments], check=True, cwd=product.cwd, env=product.env)
    where = subprocess.check_output(
        [python, "-c", "import workers; print(workers.__file__)"], cwd=product.cwd, text=True
    )
    assert where.startswith(paths["purelib"])
    if source == "folder":
        version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
        assert subprocess.check_output([command, "--version"], text=True).split()[-1] == version


def test_the_store_imports_nothing_from_the_programs():
    sources = (ROOT / "pipeline").rglob("*.py")
    assert [file for file in sources if re.search(r"^\s*(from|import) workers", file.read_text("utf-8"), re.M)] == []


def commands(group, words=()):
    for name, command in group.commands.items():
        yield " ".join([*words, name]), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


def test_every_command_and_tool_has_help_and_is_in_the_manual():
    manual = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "docs").glob("*.md"))
    assert [name for name, command in commands(cli) if not command.help or f"`{name}" not in manual] == []
    assert [tool["name"] for tool in tool_schemas() if f"`{tool['name']}`" not in manual] == []


def test_the_manuals_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name
