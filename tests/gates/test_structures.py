"""`gate.mask` on the shapes that applications have."""

import base64
import copy
import dataclasses
import datetime
import json

import numpy as np
import pandas as pd
import pydantic
import pytest

from gates import load_gate
from gates.embedded_files import WITHHELD
from protocols.errors import InputError, RunError

GATE = load_gate("rules")
EMAIL, OTHER = "ada@example.org", "eve@example.net"


def test_a_dict_keeps_its_shape_and_all_that_is_not_masked():
    today = datetime.date(2026, 1, 2)
    data = {1: "ref 531482096", "1": (EMAIL, 2.5, None), "ssn": 531482096, EMAIL: today, "raw": EMAIL.encode()}
    before = copy.deepcopy(data)
    assert GATE.mask(data) == {
        1: "ref [SSN_1]",
        "1": ("[EMAIL_1]", 2.5, None),
        "ssn": "[SSN_1]",
        "[EMAIL_1]": today,
        "raw": b"[EMAIL_1]",
    }
    assert data == before


def test_messages_share_one_numbering_and_can_be_restored():
    call = {"id": "call_Zq3Lk8Xw2Vb7Nm4Rt6Yp1Hs9", "function": {"name": "send", "arguments": f'{{"to": "{OTHER}"}}'}}
    messages = [{"role": "user", "content": f"{EMAIL} or {OTHER}"}, {"role": "assistant", "tool_calls": [call]}]
    conversation = GATE.conversation()
    asked, answered = conversation.mask(messages)
    assert asked == {"role": "user", "content": "[EMAIL_1] or [EMAIL_2]"}
    assert answered["tool_calls"] == [call | {"function": {"name": "send", "arguments": '{"to": "[EMAIL_2]"}'}}]
    assert conversation.restore("To [EMAIL_2].") == f"To {OTHER}."


def test_an_object_is_masked_as_its_fields_or_its_text():
    @dataclasses.dataclass
    class Login:
        password: str = dataclasses.field(repr=False)

    class User(pydantic.BaseModel):
        email: str

    masked = GATE.mask([Login("tulip77"), User(email=EMAIL), KeyError(OTHER), np.array([EMAIL])])
    assert masked == [{"password": "[SECRET_1]"}, {"email": "[EMAIL_1]"}, "'[EMAIL_2]'", ["[EMAIL_1]"]]


def test_a_frame_is_masked_by_its_headers_and_keeps_its_other_columns():
    frame = pd.DataFrame(
        {"note": [f"To {OTHER}", None], "ssn": [531482096, np.nan], "n": [1, 2], "on": pd.to_datetime([0, None])},
        index=pd.Index([EMAIL, OTHER], name="email"),
    )
    masked = GATE.mask(frame)
    assert (masked["note"].iloc[0], masked["ssn"].iloc[0]) == ("To [EMAIL_1]", "[SSN_1]")
    assert masked[["note", "ssn"]].iloc[1].isna().all()
    assert (list(masked.index), masked.index.name) == (["[EMAIL_2]", "[EMAIL_1]"], "email")
    pd.testing.assert_frame_equal(masked[["n", "on"]].reset_index(drop=True), frame[["n", "on"]].reset_index(drop=True))
    assert frame["ssn"].iloc[0] == 531482096


def test_a_column_is_masked_by_its_name_and_keeps_its_index():
    column = pd.Series(["531482096", pd.NA], name="ssn", index=[7, 3])
    masked = GATE.mask(column)
    assert (masked.name, list(masked.index), masked[7], pd.isna(masked[3])) == ("ssn", [7, 3], "[SSN_1]", True)
    assert GATE.mask(column[:0]).empty


def test_nothing_hides_in_a_frames_labels_index_or_categories():
    frame = pd.DataFrame({"ssn": [531482096, 531482097], "who": pd.Categorical(["n/a", EMAIL])}).set_index("ssn")
    masked = GATE.mask({"table": frame.iloc[:1]})["table"]
    assert (list(masked.index), list(masked["who"].cat.categories)) == (["[SSN_1]"], ["n/a"])
    assert list(GATE.mask(pd.DataFrame(columns=[EMAIL, "a", "a", 7])).columns) == ["[EMAIL_1]", "a", "a", 7]
    pivot = pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("sum", EMAIL), ("sum", "b")]))
    assert list(GATE.mask(pivot).columns) == [("sum", "[EMAIL_1]"), ("sum", "b")]


def test_a_frame_without_findings_comes_back_equal():
    columns = {"n": [1, 2], "x": [0.5, np.nan], "s": ["a", None], "o": [[1], {"a": 2}], "t": pd.to_timedelta([1, 2])}
    frame = pd.DataFrame(columns, index=pd.date_range("2026-01-01", periods=2))
    pd.testing.assert_frame_equal(GATE.mask(frame), frame)
    pd.testing.assert_series_equal(GATE.mask(pd.Series([1, 2])), pd.Series([1, 2]))


FILE_STARTS = [
    *(b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", b"BM", b"\0\0\0\x18ftypheic", b"%PDF-1.7"),
    *(b"ID3\x04", b"\xff\xfb", b"PK\x03\x04", b"BZh9", b"notes".ljust(257, b"\0") + b"ustar"),
]
PDF = b"%PDF-1.7" + bytes(range(256)) * 2
WRITTEN_AS = {
    "one line": lambda content: base64.b64encode(content).decode(),
    "for a URL": lambda content: base64.urlsafe_b64encode(content).decode().rstrip("="),
    "wrapped": lambda content: base64.encodebytes(content).decode().strip(),
    "indented": lambda content: base64.encodebytes(content).decode().strip().replace("\n", "\r\n    "),
    "wrapped in JSON": lambda content: json.dumps(base64.encodebytes(content).decode().strip())[1:-1],
    "escaped": lambda content: base64.b64encode(content).decode().replace("/", "\\/").replace("+", "\\u002B"),
}


@pytest.mark.parametrize("start", FILE_STARTS)
@pytest.mark.parametrize("form", WRITTEN_AS)
def test_a_file_is_withheld_wherever_it_stands(start, form):
    content = start + bytes(range(256))
    encoded = WRITTEN_AS[form](content)

    def data(file, url, raw):
        return {"url": url, "data": file, "log": f"Sent ![scan]({url}) twice.", "json": f'"Here:\\n{file}"', "raw": raw}

    given = data(encoded, f"data:;name=my%20scan;base64,{encoded}", content)
    expected = data(WITHHELD, WITHHELD, WITHHELD.encode())
    assert GATE.mask(given) == expected
    assert GATE.mask(given["log"]) == expected["log"]
    assert GATE.mask(pd.DataFrame({"scan": [encoded]}))["scan"].tolist() == [WITHHELD]


@pytest.mark.parametrize("dtype", [object, "category", "binary[pyarrow]"])
def test_a_file_is_withheld_from_any_kind_of_column(dtype):
    assert GATE.mask(pd.Series([PDF], dtype=dtype)).tolist() == GATE.mask([memoryview(PDF)]) == [WITHHELD.encode()]


@pytest.mark.parametrize("line", ["531-48-2096 is her SSN", "ada@example.org", "Sent twice."])
def test_the_line_after_a_wrapped_file_is_no_part_of_it(line):
    full_lines = base64.encodebytes(PDF[: 57 * 3]).decode()
    assert GATE.mask(full_lines + line) == f"{WITHHELD}\n{GATE.mask(line)}"


def test_text_that_only_starts_like_a_file_stays():
    starts = [b"%PDF is a format", b"ID3001 shipped on time to the warehouse, all fine", b"BMW sold well " * 9]
    data = {"path": "/9j/reports/march", "code": 'f"data:image/png;base64,{encoded}"', "raw": starts, "huge": 10**400}
    assert GATE.mask(data) == data


def test_data_that_holds_itself_is_refused():
    data = {}
    data["self"] = data
    with pytest.raises(RunError, match="holds itself"):
        GATE.mask(data)


def test_a_long_list_is_masked_in_parts_that_know_each_others_values(monkeypatch):
    monkeypatch.setattr("gates.structures._PART_SIZE", 10)
    assert GATE.mask(["ref 531482096", {"ssn": "531482096"}]) == ["ref [SSN_1]", {"ssn": "[SSN_1]"}]


def test_data_never_comes_back_unmasked():
    with pytest.raises(RunError, match="blocked"):
        load_gate("tests.stand_ins:Down").mask({"to": EMAIL})
    with pytest.raises(InputError, match="action is mask"):
        load_gate("rules", "flag").mask({"to": EMAIL})
