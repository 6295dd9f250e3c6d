"""The members of today's histograms and graphs, for a file without streamer infos.

ROOT writes those when a file is closed, so a job that ends without closing it leaves objects that lack them.
"""

from hepstat_cli.readers.root.buffer import Buffer, Stored

# A bare word is a base class. A member has its type, which for `[n]` is n doubles behind a pointer.
_STYLE = "TNamed TAttLine TAttFill TAttMarker"
_GRAPH = f"{_STYLE} fNpoints:int fX:[fNpoints] fY:[fNpoints] fFunctions:* fHistogram:* _:double _:double"
_CLASSES = {
    ("TH1", 8): f"{_STYLE} fNcells:int fXaxis:TAxis fYaxis:TAxis fZaxis:TAxis _:int{' _:double' * 8} "
    "fContour:TArrayD fSumw2:TArrayD fOption:TString fFunctions:TList fBufferSize:int fBuffer:[fBufferSize] "
    "_:int _:int",
    ("TH2", 5): f"TH1{' _:double' * 4}",
    ("TH3", 6): f"TH1 TAtt3D{' _:double' * 7}",
    ("TAxis", 10): "TNamed TAttAxis fNbins:int fXmin:double fXmax:double fXbins:TArrayD _:int _:int "
    "fBits2:short _:bool fTimeFormat:TString fLabels:* fModLabs:*",
    ("TGraph", 4): _GRAPH,
    ("TGraph", 5): f"{_GRAPH} fOption:TString",
    ("TGraphErrors", 3): "TGraph fEX:[fNpoints] fEY:[fNpoints]",
    (
        "TGraphAsymmErrors",
        3,
    ): "TGraph fEXlow:[fNpoints] fEXhigh:[fNpoints] fEYlow:[fNpoints] fEYhigh:[fNpoints]",
}
_CLASSES |= {(f"TH{n}{end}", 3 if n == 1 else 4): f"TH{n} TArray{end}" for n in (1, 2, 3) for end in "CSIFD"}
_CODES = {"": 0, "short": 2, "int": 3, "double": 8, "bool": 18, "*": 64}
_COUNTED_DOUBLES, _OBJECT = 48, 61


def common_elements(kind: str, version: int, buffer: Buffer) -> list[Stored] | None:
    """The elements that its streamer info would have, if it is one of these classes."""
    if (kind, version) not in _CLASSES:
        return None
    found = []
    for name, _, held in (word.partition(":") for word in _CLASSES[kind, version].split()):
        code = _COUNTED_DOUBLES if held.startswith("[") else _CODES.get(held, _OBJECT)
        members = {"@name": name, "type": held, "code": code, "length": 0, "counter": held.strip("[]")}
        found.append(Stored(buffer, "TStreamerElement" if held else "TStreamerBase", 0, 0, members))
    return found
