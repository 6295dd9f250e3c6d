"""The page of HTML."""

import re
import xml.etree.ElementTree as ET
from base64 import b64decode
from html.parser import HTMLParser

from hypothesis import given
from support.awkward_labels import AWKWARD, random_labels

from hepstat_cli.report.page import Section, page
from hepstat_cli.report.table import Label, Shift, Table, Uncertain

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "--></svg><script>alert(2)</script><!--",
    r"$<iframe src=//x>^{</td>}\text{<a href='x'>}\bar{<}\hat{<u>}$",
    "&lt;]]>\x00\x1b",
]
OWN_TAGS = (
    "html head meta title style body h1 h2 h3 nav a ul ol li code p div table thead tbody tr th td span"
)
OWN_TAGS += " i b sub sup br details summary figure figcaption img"
OWN_ATTRIBUTES = {
    "lang",
    "charset",
    "http-equiv",
    "content",
    "name",
    "class",
    "id",
    "style",
    "href",
    "alt",
    "src",
}


class Parsed(HTMLParser):
    """Fails on a tag or an attribute that is not the page's own, and on tags that do not nest."""

    def __init__(self, text):
        super().__init__()
        self.text, self.pictures, self.open = "", [], []
        self.feed(text)
        assert not self.open

    def handle_starttag(self, tag, attrs):
        assert tag in OWN_TAGS.split()
        assert {name for name, _ in attrs} <= OWN_ATTRIBUTES
        assert dict(attrs).get("href", "#").startswith("#")
        if tag == "img":
            kind, content = dict(attrs)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures.append(b64decode(content))
        if tag not in ("meta", "img", "br"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


def page_of(label):
    rows = [[Label(label), label, Uncertain(-1e-9, 2e-10, 1e-10), Shift(-1, 2)], [label, 1.5, label, label]]
    table = Table(label, [Label(label), label, label, ""], rows, notes=[label], name=label)
    return Parsed(page([Section(label, [table])], [], []).decode())


def test_text_stays_text():
    for label in [*AWKWARD, *HOSTILE]:
        page_of(label)
    assert page_of(HOSTILE[0]).text.count(HOSTILE[0]) == 13


def test_a_stored_average_has_its_page_and_tables(hepstat):
    average = hepstat("combine", "1.50+-0.40", "2+-1")
    assert "1.50 ± 0.40" in hepstat.text("model", "--table", "combination", stdin=average)
    assert len(Parsed(hepstat.text("model", "--format", "html", stdin=average)).pictures) == 1


@given(random_labels)
def test_any_mathematics_nests(label):
    page_of(label)


def test_a_page_has_every_table_and_figure_and_repeats_its_bytes(hepstat):
    hepstat.write("<b>.csv", "data,sig,bkg,bkg_err\n53,2,50,5\n41,9,30,4\n")
    names = zip(("sig", "bkg", "mu", "main"), HOSTILE, strict=False)
    model = hepstat("model", "<b>.csv", *(word for pair in names for word in ("--name", "=".join(pair))))
    limit = hepstat("limit", "--method", "asymptotic", stdin=hepstat("fit", stdin=model))
    limit["warnings"] = [{"code": "<u>", "message": "<u>careful</u>"}]
    hepstat.text("model", hepstat.write("d.json", limit), "-o", "p.html")
    text = (hepstat.folder / "p.html").read_text(encoding="utf-8")
    assert text == hepstat.text("model", "d.json", "--format", "html")
    parsed = Parsed(text)
    tables = re.findall(r"table: ([\w-]+?)</span>", text)
    assert tables == ["parameters", "yields", "correlation", "limit", "yields", "parameters"]
    assert {"postfit", "prefit", "pulls", "correlation", "cls"} <= set(re.findall(r'alt="(.*?)"', text))
    for expected in (*HOSTILE[:3], "<u>careful</u>", "hepstat limit --method asymptotic", "<b>.csv: SHA-256"):
        assert expected in parsed.text
    for picture in parsed.pictures:
        assert not [
            each for each in ET.fromstring(picture).iter() if re.search("script|img|iframe", each.tag)
        ]
