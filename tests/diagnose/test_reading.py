"""From a log's bytes to text that symptoms are matched in."""

import codecs
import io

import pytest

from envbuild.diagnose.pages import Page
from envbuild.diagnose.pieces import CHUNK, read_pieces
from envbuild.suite.matching import shows

WIDE = "époque 3 │████▏ │ 显卡 🚀 loss=0.25\n"
WESTERN = "Époque 3 terminée “très bien”, coût 5 €\n"


@pytest.mark.parametrize(
    ("mark", "encoding", "line"),
    [
        (b"", "utf-8", WIDE),
        (codecs.BOM_UTF8, "utf-8", WIDE),
        (codecs.BOM_UTF16_LE, "utf-16-le", WIDE),
        (codecs.BOM_UTF16_BE, "utf-16-be", WIDE),
        (b"", "cp1252", WESTERN),
    ],
)
@pytest.mark.parametrize("shift", [0, 1, 2, 9, 14, 21])
def test_a_large_log_reads_the_same_wherever_it_is_cut(mark, encoding, line, shift):
    text = "x" * shift + line * (CHUNK * 5 // 2 // len(line.encode(encoding)))
    pieces = list(read_pieces(io.BytesIO(mark + text.encode(encoding))))
    same = "".join(pieces) == text  # named, so that a failure does not print megabytes
    assert len(pieces) == 3
    assert same


def test_windows_1252_after_a_megabyte_of_ascii():
    text = "step 1\n" * (CHUNK // 6) + WESTERN
    assert list(read_pieces(io.BytesIO(text.encode("cp1252"))))[-1].endswith(WESTERN)


def test_a_log_copied_from_a_web_page():
    assert Page("Value &#x27;sm_90&#39; &amp; cuda&gt;=12&nbsp;").text == "Value 'sm_90' & cuda>=12 "


def test_case_and_wrapping_do_not_matter_to_a_symptom():
    assert shows(r"other|no kernel image for sm_\d+", "No kernel ima\r\nge  for SM_90")
    assert not shows(r"other|no kernel image for sm_\d+", "no kernel image for sm_x")
