"""What a program prints is read as data, even right below its source, and code that looks like it is not."""

import pytest

from gates import load_gate
from gates.readers.document import values_of
from tests.gates.streams import fed

PROGRAMS = {
    "python": "import os\nusers = load(path)\nprint(users)\n",
    "javascript": "const users = load(path);\nconsole.log(users);\n",
    "java": "import java.util.List;\nSystem.out.println(users);\n",
}


@pytest.fixture(scope="module")
def gate():
    return load_gate()


@pytest.mark.parametrize("language", PROGRAMS)
@pytest.mark.parametrize(
    "output",
    [
        "[Marisol, Dmitri]",
        "['Marisol', 'Dmitri']",
        "(Marisol, Dmitri)",
        "{ name: Marisol }",
        "{1=Marisol, 2=Dmitri}",
        "[{name: Marisol}, {name: Dmitri}]",
        "users: [Marisol, Dmitri]",
        "[1] Marisol",
        "Marisol (admin)",
        "Marisol; Dmitri",
        "[\n  Marisol,\n  Dmitri\n]",
        "{\n  name: Marisol\n}",
    ],
)
def test_names_that_a_program_prints_are_masked(gate, language, output):
    program = PROGRAMS[language]
    text = f"{program}{output}\n"
    masked = gate.screen(text).text
    assert masked.startswith(program)
    assert "Marisol" not in masked
    assert "Dmitri" not in masked
    assert "".join(piece.text for piece in fed(gate, text.splitlines(keepends=True))) == masked


@pytest.mark.parametrize(
    "code",
    [
        "import os\nmodels = [\n[Adam, Marian]\n]\n",
        "import os\nmodels = \\\n[Adam, Marian]\n",
        "import os\nmodels: list[Adam]\n",
        "import os\n[Adam, Marian] = load()\n",
        "const a = 1;\n[Adam, Marian].forEach(register);\n",
        "using System;\n[Adam]\n",
        "fn pair() {\n    (Adam, Marian)\n}\n",
        "#include <a.h>\nint main(void)\n{\n    Adam a;\n}\n",
        "SELECT a FROM t WHERE a IN\n(Adam, Marian)\n",
    ],
)
def test_identifiers_in_brackets_stay_syntax(code):
    assert {value.kind for value in values_of(code) if "Adam" in value.text} == {"syntax"}
