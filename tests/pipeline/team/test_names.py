"""A project's name in a token, and its id in a clone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.project import normalise_origin
from pipeline.team.names import name_for_token, names_of

SHOP = "github.com/acme/shop"
WORDS = st.from_regex(r"[A-Za-z][A-Za-z0-9_-]{0,5}", fullmatch=True)


@given(st.lists(WORDS, min_size=2, max_size=3).map("/".join), st.sampled_from(["", ".git", "/"]))
def test_however_an_admin_names_a_repository_its_clones_find_that_name(path, ending):
    clone = normalise_origin(f"git@git.example:{path}.git", None)
    hosts = "Git.Example/", "git.example:8443/", "git.example:", "me@git.example:", "ssh://git@git.example:22/"
    for start in ("", "https://git.example/", *hosts):
        name = name_for_token(start + path + ending, [])
        assert names_of(clone, [name, "other"]) == [name]


@pytest.mark.parametrize("other", ["shop", "gitlab.com/acme/shop", "me/shop", "acme/shops", "/srv/acme/shop"])
def test_another_project_is_not_taken_for_it(other):
    assert names_of(SHOP, [other]) == []


def test_the_exact_name_wins_and_other_tokens_spelling_is_kept():
    assert names_of(SHOP, ["acme/shop", SHOP]) == [SHOP]
    assert name_for_token("acme/shop", ["Acme/Shop"]) == "Acme/Shop"
    others = ["Shop", "/srv/Shop", "C:/Shop", "team:Shop", "acme/Shop@2"]
    assert [name_for_token(name, []) for name in others] == others
