"""The table, Markdown and JSON."""

import html
import json
import re
import shlex
import shutil
import subprocess

import pytest
from comparing import OVER, compare_saved, rows_of, saved_run

BEFORE = saved_run([999000, 1001000] * 4)
AFTER = saved_run([1999000, 2001000] * 4)
ODD_TEXTS = ["a|b", "``x` <b>&amp;</b>", "*a* _b_ ~c~ [d](e) @team #1", "`", "back\\", "\x1b[2J\n# a\r", "é %s\"'"]


def printable(text):
    return re.sub("[\x00-\x1f]", "?", text)


def rendered(markdown):
    if not shutil.which("cmark-gfm"):
        pytest.skip("cmark-gfm is not installed")
    extensions = "-e table -e strikethrough -e autolink".split()
    return subprocess.run(["cmark-gfm", *extensions], input=markdown, text=True, check=True, capture_output=True).stdout


def test_the_table(rig):
    result = compare_saved(rig, [BEFORE, AFTER], "--limit=1", env={"LC_ALL": "C"})
    lines = [" ".join(line.split()) for line in result.stdout.splitlines() if line]
    assert lines[:3] == ["A: @a.json (8 saved runs)", "B: @b.json (8 saved runs)", "mean change 99.9% interval"]
    assert re.fullmatch(r"instructions A (\S)\1{4} 1,000,000 \+- 0.11%", lines[3])
    assert re.fullmatch(r"B (\S)\1{9} 2,000,000 \+- 0.053% \+100% \+9\d.\d% to \+10\d% OVER 1%", lines[4])
    assert lines[5:] == ["Over the limit.", "B's instructions changed by +100%, and the limit is 1%."]
    assert (result.returncode, result.stderr) == (OVER, "")


def test_markdown_is_a_table_with_a_row_for_each_later_side(rig):
    estimates = saved_run([{"state": "estimated", "count": 10**6, "low": 0, "high": None}] * 8)
    page = rendered(compare_saved(rig, [BEFORE, AFTER, estimates], "--markdown", "--limit=1").stdout)
    rows = [re.findall(r"<t[dh].*?>(.*)</t[dh]>", row) for row in page.split("<tr>")[1:]]
    assert rows[0] == ["event", "side", "A", "mean", "change", "99.9% interval", "limit"]
    assert [(row[1], row[3].split()[0], row[4], row[6]) for row in rows[1:]] == [
        ("B", "2,000,000", "<strong>+100%</strong>", "<strong>OVER 1%</strong>"),
        ("C", "~1,000,000", "+0.00%", "cannot tell, limit 1%"),
    ]


def test_machine_output_and_limits_ignore_the_locale(rig, german):
    (row,) = rows_of(compare_saved(rig, [BEFORE, AFTER], "--json", "--limit=0.5", env=german))
    assert (row["limit_percent"], row["confidence"], row["baseline"]["stddev"]) == (0.5, 0.999, pytest.approx(1069.045))


def test_a_commands_text_stays_text(daemon):
    sides = [shlex.join(["true", text]) for text in ODD_TEXTS]

    def output(*options):
        return daemon.cpcctl("compare", "-efaults", "-r2", "--warmup=0", *options, *sides, check=True).stdout

    assert [json.loads(line)["side"]["text"] for line in output("--json").splitlines()] == sides[1:]
    assert re.findall(r"^ \w: (.*)  \(2 runs\)$", output(), re.MULTILINE) == list(map(printable, sides))
    items = re.findall(r"<li>\w: <code>([^<]*)</code> \(2 runs\)</li>", rendered(output("--markdown")))
    assert list(map(html.unescape, items)) == list(map(printable, sides))


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_names_in_a_file_stay_text(rig, text):
    sides = [saved_run([[(text, count)]] * 8, event=text) for count in [1000, 2000]]
    (row,) = rows_of(compare_saved(rig, sides, "--regions", "--limit=1", "--json"))
    assert row["event"] == row["region"] == text
    assert not re.search("[\x1b\r]", compare_saved(rig, sides, "--regions", "--limit=1").stdout)
    page = rendered(compare_saved(rig, sides, "--regions", "--limit=1", "--markdown").stdout)
    assert list(map(html.unescape, re.findall("<code>([^<]*)</code>", page)))[2:4] == [printable(text)] * 2
    own_tags = {"p", "strong", "ul", "li", "code", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<([!\w]+)", page)) == own_tags and page.count("<table>") == 1
