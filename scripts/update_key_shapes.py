"""Takes the rules for keys with a vendor's prefix from Betterleaks, the successor of Gitleaks.

python scripts/update_key_shapes.py betterleaks.toml LICENSE VERSION    # the two files are in its repository
"""

import json
import re
import sys
import tomllib
from pathlib import Path

TARGET = Path(__file__).parents[1] / "pipeline/language/redact/betterleaks.json"
# What may follow a key there is too narrow for prose, where a comma or a Chinese word does.
ENDING = r"""(?:\\?['"\x60]|[\s;]|\\[nr]|$)"""
NEEDS_CONTEXT = re.compile(r"\\s|\\n|\(\?s|\(\?P|\(\?-i|\[\^|\[:|\\z|://|[ @$]|(?<!\[)\^|\w=[\[(]")


def convert(rule):
    """None unless the key alone shows what it is."""
    pattern = rule.get("regex", "").replace(ENDING, "").replace(r"\b", "")
    flags, pattern = "(?i)" * ("(?i)" in pattern), pattern.replace("(?i)", "")
    opening = re.sub(r"\(\?i?:|[(\\]", "", pattern).lower()
    starts = sorted({word[:3] for word in rule.get("keywords", ()) if len(word) >= 3 and word[0] in opening[:40]})
    if rule.get("skipReport") or "path" in rule or NEEDS_CONTEXT.search(pattern) or not opening[:1].isalnum():
        return None
    re.compile(flags + pattern)
    return {"starts": starts, "pattern": f"{flags}(?:{pattern})"} if starts else None


if __name__ == "__main__":
    config, licence = (Path(name).read_text("utf-8") for name in sys.argv[1:3])
    rules = [(rule["id"], convert(rule)) for rule in tomllib.loads(config)["rules"]]
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(rule)}" for name, rule in rules if rule)
    about = {"source": "https://github.com/betterleaks/betterleaks", "version": sys.argv[3], "license": licence}
    TARGET.write_text(f'{{"about": {json.dumps(about)},\n"rules": {{\n{lines}\n}}}}\n', "utf-8")
