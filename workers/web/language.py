"""The page's words. They are written in English, and zh.toml gives each in Chinese."""

import tomllib
from pathlib import Path

CHINESE: dict[str, str] = tomllib.loads(Path(__file__).with_name("zh.toml").read_text(encoding="utf-8"))


def choose_language(chosen: str | None, accepted: str | None) -> str:
    return "zh" if (chosen or accepted or "").lower().startswith("zh") else "en"


def translate(language: str, text: str, /, **values: object) -> str:
    text = CHINESE.get(text, text) if language == "zh" else text
    return text.format_map(values) if values else text
