"""What the tests of faults and upgrades share."""

import sys

import pytest

PORT = "The staging server listens on port 8080"
QUESTION = "Which port does the staging server listen on?"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def remember_turn(product, number, **options):
    return product.capture(f"Fix ticket T{number} in the parser", f"Patched branch b{number}.", **options)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
