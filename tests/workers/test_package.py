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

from scripts.write_command_reference import PAGE, contexts, reference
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


def test_every_command_and_option_has_help():
    commands = {context.command_path: context.command for context in contexts(click.Context(cli))}
    options = [(name, each) for name, command in commands.items() for each in command.params]
    assert [name for name, command in commands.items() if not command.help] == []
    assert [(name, each.name) for name, each in options if isinstance(each, click.Option) and not each.help] == []


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make docs`."


def test_every_tool_is_in_the_manual_with_its_arguments():
    page = (ROOT / "docs" / "tools.md").read_text(encoding="utf-8")
    names = [name for tool in tool_schemas() for name in (tool["name"], *tool["parameters"]["properties"])]
    assert [name for name in names if f"`{name}`" not in page] == []


def links_in(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    return re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)


def anchors_in(page):
    """As GitHub makes them from the headings."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in re.findall(r"(?m)^#+ (.*)", text)}


def test_the_manuals_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for file, anchor in links_in(page):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {ROOT / file for file, _ in links_in(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) - listed == set()


def test_the_source_files_that_the_manual_names_exist():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    named = set(re.findall(r"`([\w/]+\.(?:py|mjs))`", manual))
    folders = ("pipeline", "workers", "benchmarks", "scripts", "tests")
    files = [file.as_posix() for folder in folders for file in (ROOT / folder).rglob("*")]
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
