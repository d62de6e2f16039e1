import shutil
import subprocess

import pytest

from pipeline.errors import Fault
from pipeline.store.table import connect
from tests.support.faults import posix
from tests.support.product import Product

SAID = "部署脚本为什么失败？😀 \ud83d"


@posix
@pytest.mark.parametrize("locale", ["C", "zh_CN.GBK"])
def test_an_old_locale_and_a_chinese_home_keep_the_text(tmp_path, models, locale):
    product = Product(tmp_path / "王 小明")
    # Python would otherwise take the C locale to mean UTF-8.
    product.env |= {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    if locale != "C":
        build = ["localedef", "-i", "zh_CN", "-f", "GBK", tmp_path / locale]
        if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
            pytest.skip("needs the sources of the locales")
        product.env["LOCPATH"] = str(tmp_path)
    try:
        product.cli("setup")
        product.capture(SAID, "因为缺少环境变量 STAGE。")
        assert "缺少环境变量 STAGE" in product.recall("部署脚本为什么失败？")["text"]
        assert "部署脚本为什么失败？😀 \ufffd" in product.memories()[0]["content"]
        assert "😀 \ufffd" in product.tool("memory_export")["text"]
    finally:
        product.close()


@posix
def test_a_data_folder_whose_name_is_not_utf8_is_refused_with_the_cure(tmp_path):
    with pytest.raises(Fault, match="Set EVOLVING_MEMORY_HOME"):
        connect(tmp_path / "王".encode("gbk").decode(errors="surrogateescape"))
