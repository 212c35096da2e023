"""Input past each limit of docs/limits.md, read in a process with little memory and time."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

CAPPED = """
import json, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from forge import InputError
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.npz import load_arrays
from forge.settings import read_toml
from forge.tables import read_table
from forge_apps.group.reader import read_cayley_table
from forge_apps.hamiltonian.reading.atoms import read_atoms
from forge_apps.stoichiometry import balance, conservation_laws, read_network
READERS = {
    "table": read_table,
    "arrays": lambda path: load_arrays(path, ["q"]),
    "config": read_toml,
    "cayley": read_cayley_table,
    "group": lambda path: named_group(path.read_text()),
    "operation": lambda path: named_operation(path.read_text()),
    "balance": lambda path: balance(path.read_text()),
    "network": lambda path: conservation_laws(read_network(path)),
    "atoms": lambda path: read_atoms(path, None),
}
for name in sys.argv[1:]:
    try:
        READERS[name.partition("-")[0]](Path(name))
    except Exception as error:
        print(json.dumps([name, f"{isinstance(error, InputError)} {error}"]), flush=True)
"""
SHEET = "xl/worksheets/sheet1.xml"
PHASE = "phases:\n- {name: gas, thermo: ideal-gas}\n"
FRAME = "1\n\nH 0 0 0\n"


def workbook(far="A2", parts=None, claimed_size=None):
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active["A1"], book.active[far] = "x", 1
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | (parts or {})).items():
            new.writestr(name, content)
        new.getinfo(SHEET).file_size = claimed_size or new.getinfo(SHEET).file_size
    return changed.getvalue()


def one_string_many_times():
    cells = '<row><c t="s"><v>0</v></c></row>' * 10**4
    strings = f"<sst><si><t>{'x' * 10**6}</t></si></sst>"
    return workbook(parts={"xl/sharedStrings.xml": strings, SHEET: f"<w><sheetData>{cells}</sheetData></w>"})


def array_header(shape):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive, archive.open("q.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"shape": shape, "descr": "|i1", "fortran_order": False})
    return content.getvalue()


def long_labels():
    labels = [f"{number:x>1500}" for number in range(1200)]
    return f"*,{','.join(labels)}\n" + "".join(label + ",\n" for label in labels)


def aliases():
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return "a0: &a0 [x]\n" + "".join(levels) + PHASE


def cycle(points):
    return str(tuple(range(points)))


def lines(form, count):
    return "".join(form.format(n, n + 1) + "\n" for n in range(count))


CASES = {
    "table-line.csv": (lambda: "1," * 2**22, "more than 4,194,304 characters"),
    "table-cell.csv": (lambda: 'a,b\n1,"' + "x" * 2**18, "a cell has more than 131,072"),
    "table-columns.csv": (lambda: "a," * 2**17, "more than 100,000 columns"),
    "table-short-rows.csv": (lambda: "a," * 90_000 + "a\n" + "1,2\n" * 2000, "more than 100,000,000 cells"),
    "table-far.xlsx": (lambda: workbook("XFD1048576"), "spans more than 20,000,000 cells"),
    "table-packed.xlsx": (lambda: workbook(claimed_size=2**30 + 1), "unpacks to more than 1 GB"),
    "table-strings.xlsx": (one_string_many_times, "more than 2 GB of memory"),
    "arrays-huge.npz": (lambda: array_header((10**6, 10**6)), "the limit is 268,435,456"),
    "arrays-odd.npz": (lambda: array_header((0, 10**30)), "cannot be read"),
    "config-large.toml": (lambda: "#" * 3 * 2**20, "more than 2 MB"),
    "config-dotted.toml": (lambda: "a." * 500_000 + "a = 1", "more than 20 deep"),
    "config-lists.toml": (lambda: "a = " + "[" * 21 + "]" * 21, "more than 20 deep"),
    "config-endless.toml": (lambda: "a = " + "[" * 10**5, "more than 20 deep"),
    "cayley-deep.txt": (lambda: "[ " * 10**5 + "1" + " ]" * 10**5, "a row holds a list"),
    "cayley-wide.txt": (lambda: "[[1" + ",1" * 10**6 + "]]", "more than 6,000 elements"),
    "cayley-long.txt": (lambda: "[" + "[1,1]," * 10**5 + "]", "more than 6,000 elements"),
    "cayley-rule.txt": (lambda: "a\n" + "|--" * 30_000 + "x\n", "has no table"),
    "cayley-labels.csv": (long_labels, "more than 2,000,000,000 characters"),
    "group-long": (lambda: "Z2x" * 40_000, "up to 100,000 characters"),
    "group-product": (lambda: "Z2^99x" * 1000 + "Z2", "between 2 and 6,000"),
    "group-points": (lambda: cycle(1001), "more than 1,000 points"),
    "group-order": (lambda: cycle(1000) + ",(1,2)", "between 2 and 6,000"),
    "group-labels": (lambda: cycle(1000), "more than 2,000,000,000 characters"),
    "operation-long": (lambda: "xy" * 101 + " in S7", "up to 200 characters"),
    "balance-formula": (lambda: "H" * 1001 + " -> H2", "up to 1,000 characters"),
    "balance-long": (lambda: "H + " * 6000 + "H -> H2", "up to 20,000 characters"),
    "network-species.txt": (lambda: lines("a{} -> a{}", 20_001), "more than 20,000 species"),
    "network-laws.txt": (lambda: lines("a{0} -> b{0}", 3001), "more than 3,000 conservation laws"),
    "network-digits.txt": (lambda: lines("x{} -> 1e99 x{}", 50), "more than 1,000 digits"),
    "network-aliases.yaml": (aliases, "aliases stand for more than 1,000,000"),
    "network-loop.yaml": (lambda: "a: &a [*a]\n" + PHASE, "aliases stand for"),
    "network-deep.yaml": (lambda: "phases: " + "[" * 10**4, "more than 50 deep"),
    "network-large.yaml.gz": (lambda: gzip.compress(b"#" * 2**20) * 2000, "more than 64 MB"),
    "network-large.xml.gz": (lambda: gzip.compress(b" " * 2**20) * 2000, "more than 256 MB"),
    "network-tags.xml.gz": (lambda: gzip.compress(b"<a/>" * 10**5) * 51, "more than 5,000,000 tags"),
    "network-entities.xml": (lambda: '<!DOCTYPE a [<!ENTITY a "x">]><a/>', "XML entities"),
    "atoms-count.xyz": (lambda: FRAME + "99999999999\n\nH 0 0 0\n", "frame 2: there are 99,999,999,999 atoms"),
    "atoms-property.xyz": (lambda: "1\nProperties=pos:R:999999999\nH 0 0 0\n", "1,000 columns or more"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in CASES.items():
        (folder / name).write_bytes(content.encode() if isinstance(content := make(), str) else content)
    # Each thread of BLAS would reserve address space of its own.
    code = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'" + CAPPED
    done = subprocess.run([sys.executable, "-c", code, *CASES], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr[-2000:]
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_within_a_gigabyte(refusals, name):
    if ".yaml" in name:
        pytest.importorskip("cantera")
    assert refusals[name].startswith("True ")
    assert CASES[name][1] in refusals[name]
    assert len(refusals[name]) < 300


def test_a_mechanism_cannot_run_code_through_a_file_that_it_includes(refused):
    pytest.importorskip("cantera")
    Path("more.yaml").write_text("extensions:\n- {type: python, name: this}\nreactions: []\n")
    Path("n.yaml").write_text(PHASE.replace("}", ", kinetics: gas, reactions: [more.yaml/reactions]}"))
    assert "more.yaml has extensions" in refused("stoichiometry", "--data", "n.yaml")


@pytest.mark.parametrize("line", ["time_limit = 1" + "0" * 400, 'data = "a\\u0000"', 'data = "~no such user/a"'])
def test_a_setting_that_python_cannot_convert(refused, line):
    Path("c.toml").write_text(line)
    assert "c.toml, key " in refused("stoichiometry", "--config", "c.toml")
