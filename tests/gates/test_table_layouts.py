"""One table of 16 invented people, in the layouts of pandas, sqlite3, PyYAML and Python's XML libraries.

A layout's reader turns a text into a flat list of cells: values, headers, keys, and marks for the structure. Masking
must leave the same number of cells, with each personal one masked and each other one as it was. A layout that no
library reads, such as aligned columns, is split at white space.
"""

import ast
import csv
import io
import json
import pprint
import random
import re
import shlex
import shutil
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree

import pandas as pd
import pytest
import yaml
from faker import Faker

from gates import load_gate

PERSONAL_COLUMNS = ["first_name", "last_name", "email", "phone", "ssn", "date_of_birth", "password"]
MASK = re.compile(r"\[[A-Z_]+_\d+\]")
# Most of these need an escape or quotes in some layout.
PASSWORD_SYMBOLS = "!#%&'\",;:/<@_"


class Layout(NamedTuple):
    name: str
    write: Callable[[], str]
    read: Callable[[str], list[str]]


def invent_passwords(faker, rng):
    """One password with each symbol, and three with none."""
    passwords = []
    for index, symbol in enumerate(PASSWORD_SYMBOLS):
        first, second = faker.words(2, unique=True)
        number = rng.randrange(10, 100)
        ending = f"{number}{second.title()}" if index % 2 else f"{second}{number}"
        if symbol == "%":
            ending = f"75{second.title()}"  # In a URL, this would be the escape of a letter.
        passwords.append(f"{first.title()}{symbol}{ending}")
    first, second, third = faker.words(3, unique=True)
    return [*passwords, f"{first}{second}", f"{third}42", faker.password(length=12, special_chars=False)]


def invent_people():
    rng = random.Random(0)
    faker = Faker("en_US")
    faker.seed_instance(0)
    people = []
    for number, password in enumerate(invent_passwords(faker, rng)):
        first_name = faker.unique.first_name()
        last_name = faker.unique.last_name()
        person = {
            "first_name": first_name,
            "last_name": last_name,
            "email": f"{first_name[0]}{last_name}{number}@{faker.safe_domain_name()}".lower(),
            "phone": f"{rng.choice((212, 312, 415, 617))}-555-01{number:02}",
            "ssn": f"{rng.randrange(100, 666)}{rng.randrange(10, 100)}{rng.randrange(1000, 10000)}",
            "date_of_birth": str(date(1950, 1, 1) + timedelta(days=rng.randrange(68 * 365))),
            "password": password,
            "plan": rng.choice(("basic", "standard", "premium")),
            "logins": rng.randrange(500),
        }
        people.append(person)
    return pd.DataFrame(people)


PEOPLE = invent_people()
NUMERIC = PEOPLE.astype({"ssn": int})
"""The same table as `read_csv` would give it, with the SSNs as numbers."""


def letters_and_digits(text):
    return re.sub(r"[\W_]", "", text)


def flatten(data):
    """List the keys and values of nested lists and dicts, with a bracket where each list or dict starts and ends."""
    if isinstance(data, dict):
        return ["{", *flatten(list(data.items())), "}"]
    if not isinstance(data, list | tuple):
        return [str(data)]
    cells = ["["]
    for item in data:
        cells.extend(flatten(item))
    return [*cells, "]"]


def frame_cells(frame):
    return flatten(frame.to_dict("split"))


def read_json(text, **options):
    return frame_cells(pd.read_json(io.StringIO(text), dtype=False, **options))


def read_csv(text, **options):
    return frame_cells(pd.read_csv(io.StringIO(text), dtype=str, **options))


def read_html(text):
    return flatten([frame_cells(frame) for frame in pd.read_html(io.StringIO(text), flavor="lxml")])


def read_python(text):
    return flatten(ast.literal_eval(text))


def read_yaml(text):
    return flatten(list(yaml.safe_load_all(text)))


def read_xml(text):
    cells = []
    for element in ElementTree.fromstring(text).iter():
        cells.extend(flatten([element.tag, len(element), element.attrib, element.text]))
    return cells


def read_sql(text, schema=""):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(schema + text)
        cursor = database.execute("SELECT * FROM people")
        return flatten([[column[0] for column in cursor.description], *cursor])


def read_notebook(text):
    output = json.loads(text)["cells"][0]["outputs"][0]["data"]
    return "".join(output["text/plain"]).split() + read_html("".join(output["text/html"]))


def pandas_json_layouts():
    for orient in ("columns", "index", "records", "split", "table", "values"):
        name = "values headerless" if orient == "values" else orient
        read = partial(read_json, orient=orient)
        yield Layout(f"to_json {name}", partial(PEOPLE.to_json, orient=orient), read)
        yield Layout(f"to_json {name} indented", partial(PEOPLE.to_json, orient=orient, indent=2), read)
    for orient in ("columns", "split"):
        read = partial(read_json, orient=orient)
        yield Layout(f"to_json {orient} numeric", partial(NUMERIC.to_json, orient=orient), read)
    lines = {"orient": "records", "lines": True}
    yield Layout("to_json lines", partial(PEOPLE.to_json, **lines), partial(read_json, **lines))


def pandas_csv_layouts():
    dialects = {
        "commas": {},
        "semicolons": {"sep": ";"},
        "tabs": {"sep": "\t"},
        "bars": {"sep": "|"},
        "spaces": {"sep": " "},
        "all quoted": {"quoting": csv.QUOTE_ALL},
        "single quotes": {"quoting": csv.QUOTE_ALL, "quotechar": "'"},
        "backslashes": {"quoting": csv.QUOTE_NONE, "escapechar": "\\"},
        "escaped quotes": {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
    }
    for name, dialect in dialects.items():
        yield Layout(f"to_csv {name}", partial(PEOPLE.to_csv, index=False, **dialect), partial(read_csv, **dialect))
    yield Layout("to_csv with index", PEOPLE.to_csv, read_csv)
    yield Layout("to_csv CRLF", partial(PEOPLE.to_csv, lineterminator="\r\n"), read_csv)
    yield Layout("to_csv numeric", partial(NUMERIC.to_csv, quoting=csv.QUOTE_NONNUMERIC), read_csv)
    yield Layout("to_csv headerless", partial(PEOPLE.to_csv, header=False), partial(read_csv, header=None))


def shown(width=80, max_columns=20, max_rows=60):
    """Return what `print(df)` shows under these display options."""
    options = ("display.width", width, "display.max_columns", max_columns, "display.max_rows", max_rows)
    with pd.option_context(*options):
        return repr(PEOPLE)


def notebook():
    data = {"text/html": PEOPLE._repr_html_().splitlines(True), "text/plain": shown().splitlines(True)}
    output = {"data": data, "execution_count": 1, "metadata": {}, "output_type": "execute_result"}
    cell = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [output], "source": ["people"]}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)


def pandas_text_layouts():
    yield Layout("to_string", PEOPLE.to_string, str.split)
    yield Layout("to_string without index", partial(PEOPLE.to_string, index=False), str.split)
    yield Layout("to_string left", partial(PEOPLE.to_string, justify="left"), str.split)
    yield Layout("to_string named index", PEOPLE.set_index("email").to_string, str.split)
    yield Layout("repr wide", partial(shown, width=200), str.split)
    yield Layout("repr wrapped", shown, str.split)
    yield Layout("repr with columns left out", partial(shown, max_columns=6), str.split)
    yield Layout("repr with rows left out", partial(shown, width=200, max_rows=10), str.split)
    for style in ("pipe", "github", "grid", "psql", "simple", "rst"):
        yield Layout(f"to_markdown {style}", partial(PEOPLE.to_markdown, tablefmt=style), str.split)
    yield Layout("to_latex", PEOPLE.to_latex, str.split)
    yield Layout("to_latex escaped", partial(PEOPLE.to_latex, index=False, escape=True), str.split)
    yield Layout("to_latex longtable", partial(PEOPLE.to_latex, longtable=True, escape=True), str.split)
    yield Layout("notebook", notebook, read_notebook)


def pandas_markup_layouts():
    yield Layout("to_html", PEOPLE.to_html, read_html)
    yield Layout("to_html without index", partial(PEOPLE.to_html, index=False), read_html)
    yield Layout("to_html styled", lambda: PEOPLE.style.format(escape="html").to_html(table_uuid="a1b2c"), read_html)
    options = {
        "elements": {},
        "elements on one line": {"pretty_print": False, "index": False},
        "attributes": {"attr_cols": list(PEOPLE.columns)},
        "prefixed": {"namespaces": {"doc": "https://example.org/people"}, "prefix": "doc"},
    }
    for name, option in options.items():
        yield Layout(f"to_xml {name}", partial(PEOPLE.to_xml, **option), read_xml)


def pandas_dict_layouts():
    for orient in ("dict", "list", "split", "tight", "records", "index"):
        yield Layout(f"to_dict {orient}", partial(repr, PEOPLE.to_dict(orient)), read_python)
    for orient in ("list", "split", "records"):
        yield Layout(f"to_dict {orient} pprint", partial(pprint.pformat, NUMERIC.to_dict(orient)), read_python)
    yield Layout("to_dict series", lambda: "\n".join(map(repr, PEOPLE.to_dict("series").values())), str.split)


def sql_dump(frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("people", database, index=False)
        return "\n".join(database.iterdump())


def sqlite_shell(*commands):
    """Return what the sqlite3 program prints for these commands, with the table loaded."""
    if not shutil.which("sqlite3"):
        pytest.skip("The sqlite3 program is not installed.")
    script = "\n".join([sql_dump(PEOPLE), *commands, ""])
    return subprocess.run(["sqlite3", "-bail"], input=script, capture_output=True, text=True, check=True).stdout


def sqlite_layouts():
    yield Layout("iterdump", partial(sql_dump, PEOPLE), read_sql)
    yield Layout("iterdump numeric", partial(sql_dump, NUMERIC), read_sql)
    yield Layout("sqlite3 dump", partial(sqlite_shell, ".dump"), read_sql)
    readers = {
        "ascii": partial(read_csv, sep="\x1f", lineterminator="\x1e", quoting=csv.QUOTE_NONE),
        "box": str.split,
        "column": str.split,
        "csv": read_csv,
        "html": lambda text: read_html(f"<table>{text}</table>"),
        "insert people": partial(read_sql, schema=f"CREATE TABLE people({', '.join(PEOPLE.columns)});"),
        "json": partial(read_json, orient="records"),
        "line": str.split,
        "list": partial(read_csv, sep="|", quoting=csv.QUOTE_NONE),
        "markdown": str.split,
        "qbox": str.split,
        "quote": partial(read_csv, quotechar="'"),
        "table": str.split,
        "tabs": partial(read_csv, sep="\t", quoting=csv.QUOTE_NONE),
        "tcl": shlex.split,
    }
    query = "SELECT * FROM people;"
    for mode, read in readers.items():
        yield Layout(f"sqlite3 {mode}", partial(sqlite_shell, f".mode {mode}", ".headers on", query), read)
    for mode in ("list", "insert people"):
        write = partial(sqlite_shell, f".mode {mode}", ".headers off", query)
        yield Layout(f"sqlite3 {mode} headerless", write, readers[mode])


def yaml_layouts():
    records = PEOPLE.to_dict("records")
    shapes = {
        "records": records,
        "columns": PEOPLE.to_dict("list"),
        "columns by index": PEOPLE.to_dict("dict"),
        "rows": [list(PEOPLE.columns), *PEOPLE.to_numpy().tolist()],
    }
    for shape, data in shapes.items():
        for name, flow in {"block": False, "flow": True, "flow inside block": None}.items():
            write = partial(yaml.safe_dump, data, default_flow_style=flow, sort_keys=False)
            yield Layout(f"yaml {shape} {name}", write, read_yaml)
    for name, style in {"double quotes": '"', "single quotes": "'", "literal": "|", "folded": ">"}.items():
        yield Layout(f"yaml {name}", partial(yaml.safe_dump, records, default_style=style), read_yaml)
    typed = NUMERIC.assign(date_of_birth=PEOPLE["date_of_birth"].map(date.fromisoformat)).to_dict("records")
    yield Layout("yaml numbers and dates", partial(yaml.safe_dump, {"people": typed}, indent=4), read_yaml)
    yield Layout("yaml documents", partial(yaml.safe_dump_all, records, explicit_start=True), read_yaml)
    yield Layout("yaml canonical records", partial(yaml.safe_dump, records, canonical=True), read_yaml)
    yield Layout("yaml canonical columns", partial(yaml.safe_dump, shapes["columns"], canonical=True), read_yaml)


def xml_table(style):
    """Write the table with each value as an element, an attribute, or an element that is named by an attribute."""
    root = ElementTree.Element("people")
    for person in PEOPLE.astype(str).to_dict("records"):
        row = ElementTree.SubElement(root, "person")
        for column, value in person.items():
            if style == "elements":
                ElementTree.SubElement(row, column).text = value
            elif style == "attributes":
                row.set(column, value)
            elif style == "named fields":
                ElementTree.SubElement(row, "field", name=column).text = value
            else:
                ElementTree.SubElement(row, "field", name=column, value=value)
    return ElementTree.tostring(root, encoding="unicode")


def pretty_xml(style):
    return minidom.parseString(xml_table(style)).toprettyxml(indent="  ")


def xml_with_cdata():
    document = minidom.parseString(xml_table("elements"))
    for column in PEOPLE.columns:
        for element in document.getElementsByTagName(column):
            element.replaceChild(document.createCDATASection(element.firstChild.data), element.firstChild)
    return document.toxml()


def xml_layouts():
    for style in ("elements", "attributes", "named fields", "name and value"):
        yield Layout(f"etree {style}", partial(xml_table, style), read_xml)
        yield Layout(f"minidom {style}", partial(pretty_xml, style), read_xml)
    yield Layout("etree canonical", lambda: ElementTree.canonicalize(xml_table("attributes")), read_xml)
    yield Layout("minidom CDATA", xml_with_cdata, read_xml)


LAYOUTS = [
    *pandas_json_layouts(),
    *pandas_csv_layouts(),
    *pandas_text_layouts(),
    *pandas_markup_layouts(),
    *pandas_dict_layouts(),
    *sqlite_layouts(),
    *yaml_layouts(),
    *xml_layouts(),
]


@pytest.fixture(scope="module")
def gate():
    return load_gate()


@pytest.fixture(scope="module")
def column_of():
    """The column of each personal value. Only letters and digits are compared, since a layout may add escapes."""
    columns = {}
    for column in PERSONAL_COLUMNS:
        for value in PEOPLE[column]:
            columns[letters_and_digits(value)] = column
    return columns


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name.replace(" ", "_"))
def test_a_masked_table_keeps_no_value_and_still_loads(gate, column_of, layout):
    text = layout.write()
    screened = gate.screen(text)
    assert not screened.blocked, screened.error

    cells = layout.read(text)
    masked_cells = layout.read(screened.text)
    assert len(masked_cells) == len(cells), "The table's shape changed."

    leaked = []
    changed = []
    for cell, masked in zip(cells, masked_cells, strict=True):
        column = column_of.get(letters_and_digits(cell))
        if column and letters_and_digits(MASK.sub("", masked)):
            leaked.append(f"{column}: {masked}")
        if not column and masked != cell:
            changed.append(f"{cell} became {masked}")
    assert not leaked, f"{len(leaked)} values stay, such as {leaked[:5]}"
    assert not changed, f"{len(changed)} harmless cells changed, such as {changed[:5]}"
