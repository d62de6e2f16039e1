"""Looking for many texts at once finds what looking for each does."""

import random

import pytest

from pipeline.language.text_matcher import FEW_PHRASES, TextMatcher, Texts

WORDS = [
    "relay",
    "Host",
    "my",
    "your",
    "eu-west-1",
    "8080",
    "ＡＰＩ",
    "api",
    "don’t",
    "数据库",
    "备份",
    "端口：",
    "C++",
]


@pytest.mark.parametrize("seed", range(5))
def test_many_texts_are_found_as_each_alone(seed):
    rng = random.Random(seed)

    def sentence(most):
        return " ".join(rng.choices(WORDS, k=rng.randint(3, most))) + "."

    erased = [sentence(6) for _ in range(2 * FEW_PHRASES)]
    texts = [f"{sentence(12)}\n{rng.choice(erased + WORDS).replace('my', 'your')}\n{sentence(12)}" for _ in range(40)]
    together, apart = TextMatcher(erased), [TextMatcher([text]) for text in erased]
    lost = {text: {copy for matcher in apart for copy in matcher.split(text)[1]} for text in texts}
    assert {text: set(together.split(text)[1]) for text in texts} == lost
    assert set() < together.among(Texts(zip(texts, texts, strict=True))) == set(filter(lost.get, texts)) < set(texts)
