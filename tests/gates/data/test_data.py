"""Generated text, and users' data in every layout and as people save it."""

import csv
import io
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from gates.data import loading
from gates.data.generator import Generator, templates
from gates.data.loading import Skipped, load_labelled
from protocols.errors import InputError
from protocols.pii import TYPES

PRESIDIO = Path(__file__).parents[4] / "shared/data/presidio-research/synth_dataset_v2.json"


def load(path):
    skipped = Skipped()
    texts = list(load_labelled(str(path), Generator("battery", 0), skipped))
    return [(span.type, text.value(span)) for text in texts for span in text.spans], skipped.lines()


def test_gates_train_on_other_templates_and_values_than_the_battery_uses():
    battery, training = (
        {line.lower() for lines in templates(half).values() for line in lines} for half in ("battery", "training")
    )
    assert not battery & training
    # The same seed for both, so that only the halves keep them apart.
    generators = [Generator(half, 0) for half in ("battery", "training")]
    generators[1].stream.setstate(generators[0].stream.getstate())
    for kind in TYPES:
        battery, training = ({generator.value(kind).lower() for _ in range(150)} for generator in generators)
        assert not battery & training


TABLE = 'name,ssn,phone,notes\n"Núñez, José",012345678,020 7946 0958,a\nAnn Lee,001-02-0003,,"b, c"\n'
VALUES = [
    ("name", "Núñez, José"),
    ("ssn", "012345678"),
    ("phone", "020 7946 0958"),
    ("name", "Ann Lee"),
    ("ssn", "001-02-0003"),
]


def separated(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(csv.reader(io.StringIO(TABLE)))
    return text.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.encode("cp1252"),
        TABLE.replace("\n", "\r").encode(),
        separated(";").encode(),
        separated("\t").encode("utf-16"),
        separated("|").encode("utf-16-le"),
        TABLE.replace("name,ssn,phone", " Full Name ,SSN,Phone Number").encode(),
        TABLE.replace("012345678", '"=""012345678"""').encode(),
        ("Customers, by name\n\n" + TABLE.replace("a\n", "a\n,,,\n\n")).encode(),
        ("sep=;\nName\n" + separated(";") + ";;;\n").encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, saved):
    (tmp_path / "table.csv").write_bytes(saved)
    unused = "These columns are of none of the 11 types, and are not used: notes."
    assert load(tmp_path / "table.csv") == (VALUES, [unused])


def test_name_columns_join_and_one_column_keeps_its_commas(tmp_path):
    (tmp_path / "a.csv").write_text("Last name,First name\nLee,Ann\n")
    (tmp_path / "b.csv").write_text("company\nHill, Dale and Sons\n")
    assert load(tmp_path)[0] == [("name", "Ann Lee"), ("company", "Hill, Dale and Sons")]


def test_cells_that_are_no_plain_text(tmp_path):
    rows = [
        {"name": "Nan", "email": ["a@b.org", "c@d.org"], "ssn": 531482096.0, "phone": False},
        {"full_text": "hi", "spans": [{"entity_type": "PERSON", "entity_value": None, "start_position": 0}]},
    ]
    (tmp_path / "data").write_text("\n".join(map(json.dumps, rows)))
    values, skipped = load(tmp_path / "data")
    assert [value for _, value in values] == ["Nan", "a@b.org", "c@d.org", "531482096"]
    assert [line.rpartition(": ")[2] for line in skipped] == ["line 1.", "line 2."]


def test_bad_rows_are_named_by_line_and_the_rest_is_kept(tmp_path):
    (tmp_path / "table.csv").write_text('Title\n\nname,card\n"Ann\nLee",\nBo,1,2\nCy,4.53212E+15\n')
    assert load(tmp_path / "table.csv") == (
        [("name", "Ann Lee"), ("name", "Cy")],
        [
            "Skipped 1 because its cells do not fit the header's 2 columns: line 6.",
            "Skipped 1 because a spreadsheet rounded its card (format the column as text): line 7.",
        ],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"a,b\n1,2\n", "no header"),
        (b'name,ssn\nAnn,1\n"Bo,2\nCy,3\n', "line 3: a quotation mark"),
        (b'[\n{"name": "A"},\n{"name": }]', "line 3: it is not valid JSON"),
        (b'[{"name": "A"},', "cut off"),
        (b"PAR1 broken", "damaged Parquet"),
        (b"PK\x03\x04", "workbook"),
        (bytes(range(256)), "not plain text"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, content, cause):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "data")


TEXT = "Hi Ann O'Hara, PIN 12, SSN 012-34-5678."
MARKS = [("FIRSTNAME", "Ann"), ("LASTNAME", "O'Hara"), ("PIN", "12"), ("SSN", "012-34-5678")]
SPANS = [
    {"value": value, "start": TEXT.index(value), "end": TEXT.index(value) + len(value), "label": label}
    for label, value in MARKS
]
LAYOUTS = {
    "current": {"source_text": TEXT, "privacy_mask": SPANS, "id": 1},
    "pandas": {"source_text": TEXT, "privacy_mask": "[" + "\n ".join(map(repr, SPANS)) + "]"},
    "older": {"unmasked_text": TEXT, "privacy_mask": repr({f"[{label}_1]": value for label, value in MARKS})},
    "labels": {
        "unmasked_text": TEXT,
        "span_labels": repr([[each["start"], each["end"], each["label"] + "_1"] for each in SPANS]),
    },
    "presidio": {
        "full_text": TEXT,
        "spans": [
            {"entity_type": "PERSON", "entity_value": "Ann O'Hara", "start_position": 3},
            {"entity_type": "US_SSN", "entity_value": "012-34-5678", "start_position": 27},
        ],
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_every_layout_in_every_format(tmp_path, layout, suffix):
    path, row = tmp_path / f"data.{suffix}", LAYOUTS[layout]
    if suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    elif suffix == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([row, row.values()])
    else:
        path.write_text(json.dumps(row) if suffix == "jsonl" else json.dumps([row], indent=2))
    assert load(path) == ([("name", "Ann O'Hara"), ("ssn", "012-34-5678")], [])


def test_the_hubs_name_downloads_and_bad_lines_are_named(tmp_path, monkeypatch):
    good = LAYOUTS["current"]
    lines = [json.dumps(good), '{"source_text": "cut', json.dumps(good | {"source_text": "other"}), json.dumps(good)]
    (tmp_path / "english.jsonl").write_text("\n".join(lines))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {loading.HUB_DATA: tmp_path}[name])
    values, skipped = load(loading.HUB_DATA)
    assert (len(values), [line.rpartition(": ")[2] for line in skipped]) == (4, ["line 2.", "line 3."])


@pytest.mark.skipif(not PRESIDIO.exists(), reason="needs Presidio's synth_dataset_v2.json")
def test_the_presidio_file_loads_as_it_is():
    values, skipped = load(PRESIDIO)
    assert ({kind for kind, _ in values}, skipped) == (
        {"name", "company", "phone", "email", "ip_address", "credit_card", "ssn"},
        [],
    )
