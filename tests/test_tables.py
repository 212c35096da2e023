from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forge import InputError
from forge.large_tables import write_columns
from forge.tables import escape, read_chunks, read_table, write_table

VALUES = [[0.0, 1.5, -2.25], [0.5, 1e-3, 4.0], [1.0, 7.0, 0.125]]
CLEAN = "t,x,y\n0,1.5,-2.25\n0.5,1e-3,4\n1,7,0.125\n"
BODY = CLEAN.partition("\n")[2]
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "runs of spaces": "  " + CLEAN.replace(",", "   "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 't,x,y\n0,"1,5","-2,25"\n"0,5","0,001",4\n1,7,"0,125"\n',
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Measured in the lab\n\n" + CLEAN,
    "title with a comma": "Mercury, daily\n" + CLEAN,
    "padded title": "Title,,\n,,\n" + CLEAN,
    "comments": "# one, two, three\n#\n" + CLEAN,
    "comment with an open quote": '# a 5" rod,"b\n' + CLEAN,
    "long preamble": "# note\n" * 500 + CLEAN,
    "numpy's header": "# t x y\n" + BODY.replace(",", " "),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing empty column": CLEAN.replace("\n", ",\n"),
    "trailing comma on the data only": "t,x,y\n" + BODY.replace("\n", ",\n"),
    "leading empty column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "case and spaces": " T , X,Y \n" + BODY,
    "pandas' index": ",t,x,y\n0,0,1.5,-2.25\n1,0.5,1e-3,4\n2,1,7,0.125\n",
    "a column named #": "#,t,x,y\n1,0,1.5,-2.25\n2,0.5,1e-3,4\n3,1,7,0.125\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "markdown's fences": f"```csv\n{CLEAN}```\n",
    "no last newline": CLEAN.rstrip(),
}


def table_of(text, **options):
    Path("table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table("table.csv", **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(form):
    assert table_of(FORMS[form]).numbers(["t", "x", "y"]).tolist() == VALUES


@pytest.mark.parametrize("above", ["", "A title here\n", "# a comment\n"])
def test_a_file_with_no_header(above):
    table = table_of(above + BODY)
    assert not table.has_header
    assert table.numbers(["1", "2", "3"]).tolist() == VALUES


def test_a_short_first_row_is_not_taken_for_a_title():
    assert table_of("0,1,\n2,3,4\n5,6,7\n").text("1") == ["0", "2", "5"]


def test_a_spreadsheet():
    book = openpyxl.Workbook()
    for row in (["A title"], [], ["t", "x", "y", "label"], *([*row, "01"] for row in VALUES)):
        book.active.append(row)
    book.create_sheet("empty")
    book.save("table.xlsx")
    table = read_table("table.xlsx")
    assert (table.numbers(["t", "x", "y"]).tolist(), table.text("label"), table.lines) == (
        VALUES,
        ["01"] * 3,
        [4, 5, 6],
    )
    book["empty"].append(["more"])
    book.save("table.xlsx")
    with pytest.raises(InputError, match="2 sheets"):
        read_table("table.xlsx")


def test_a_single_column_of_text_stays_whole():
    cells = ["CC#N", "#hash", "NA", "01", "CC O", "CCO"]
    assert table_of("\n".join(["smiles", *cells])).text("SMILES") == cells
    assert table_of("smiles\nCC O\n").text("smiles") == ["CC O"]


def test_expected_names_find_the_header_under_any_title():
    assert table_of("My molecules\n\nSMILES\nCCO\n\nC\n\n", expect=["smiles"]).text("smiles") == ["CCO", "", "C"]
    assert table_of("Made by,me\nname,smiles\nwater,O\n", expect=["smiles"]).text("smiles") == ["O"]
    with pytest.raises(InputError, match="line 2: there are 3 cells for 2 columns"):
        table_of("name,smiles\n1,water,O\n2,methane,C\n", expect=["smiles"])


def test_separators_within_text_do_not_win():
    table = table_of('name,smiles\nfirst; second,C\n"a, b; c",O\nx; y z,N\n')
    assert table.text("name") == ["first; second", "a, b; c", "x; y z"]


def test_a_row_may_be_longer_than_a_cell_may():
    table = table_of(",".join(f"column{n}" for n in range(15_000)) + "\n" + ",".join(["1.5"] * 15_000))
    assert table.text("column14999") == ["1.5"]


def test_choosing_columns():
    table = table_of("V,v,2,Mass (kg)\n1,2,3,4\n5,6,7,8\n")
    assert [table.index(name) for name in ("V", "v", "2", "4", "mass(KG)")] == [0, 1, 2, 3, 3]
    with pytest.raises(InputError, match="Did you mean 'Mass"):
        table.index("mas (kg)")
    with pytest.raises(InputError, match="columns 1 and 2"):
        table.index(" v")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x\n0,1,2\n3,4,5\n", "line 1: the header names 2 of the 3 columns"),
        ("x\n1,5\n2,5\n", "decimal commas"),
        ("t,x\n0,1\n2,3\n4,5,6\n", "line 4: there are 3 cells for 2 columns"),
        ("t x y\n0 1 2\n3 5\n6 7 8\n", "line 3: there are 2 cells for 3 columns"),
        ("t\tx\n0\t1,234\n1\t2,500\n", "line 2, column 'x': '1,234' may have a decimal mark or a thousands"),
        ("t;x\n0,5;1.234\n1,5;2.500\n", "'1.234' may have"),
        ("t,x\n0,1\n\n1,>10\n2,3\n", "line 4, column 'x': '>10' is not a number"),
        ("t,x\n0,1\n1,inf\n2,3\n", "'inf' is not a number"),
        ("t,x\n0,1\n1,1_0\n2,3\n", "'1_0' is not a number"),
        ("t,x\n0,1\n1,\n2,3\n", "an empty cell is not a number"),
        ('t,x\n0,1\n1,"2\n2,3\n', "line 3: .* quotation marks"),
        ("t,x\n", "no rows below it"),
        ("", "no rows"),
        ("t,é\n0,1\n".encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_an_unclear_file_gets_its_cause(text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        table = table_of(text)
        table.numbers(table.names)


def test_missing_numbers_where_they_are_allowed():
    assert np.isnan(table_of("a,b\n1,\n2,NA\n3,nan\n4,5\n").numbers(["b"], allow_missing=True)).sum() == 3


def test_chunks_cover_the_file_in_order():
    Path("long.csv").write_text("n,m\n" + "".join(f"{n},0\n" for n in range(1000)))
    chunks = list(read_chunks(Path("long.csv"), 300))
    assert [len(chunk.rows) for chunk in chunks] == [300, 300, 300, 100]
    assert [text for chunk in chunks for text in chunk.text("n")] == list(map(str, range(1000)))


def test_only_what_a_spreadsheet_would_run_is_escaped():
    for harmless in ("-1", "-1.5e-3", "+2", "-i", "-", "C=O", "'quoted'"):
        assert escape(harmless) == harmless
    for formula in ("=1+1", "@SUM(A1)", "-1+1", "+cmd|' /C calc'!A0", "\t=1", "-A1*2"):
        assert escape(formula) == "'" + formula


@given(
    st.lists(
        st.tuples(
            st.text("=+-@'\",;#1ie.\n é", max_size=6).map(str.strip), st.floats(allow_nan=False, allow_infinity=False)
        ),
        min_size=1,
    )
)
def test_what_is_written_reads_back_the_same(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    texts, numbers = zip(*rows, strict=True)
    for write, content in (write_table, rows), (write_columns, [[np.array(texts, dtype=object), np.array(numbers)]]):
        write(path, ["text", "number"], content)
        table = read_table(path)
        assert list(zip(table.text("text"), table.numbers(["number"])[:, 0], strict=True)) == rows


def test_columns_are_written_in_pieces_with_blanks_for_what_is_no_number(monkeypatch, tmp_path):
    monkeypatch.setattr("forge.large_tables.CELLS_AT_ONCE", 4)
    block = [np.arange(3), np.array([[np.nan, 0], [-np.inf, 0], [0.5, 0]])[:, 0]]
    write_columns(tmp_path / "t.csv", ["=n", "x"], [block, [part[:0] for part in block], block])
    assert (tmp_path / "t.csv").read_bytes() == b"'=n,x\r\n" + b"0,\r\n1,\r\n2,0.5\r\n" * 2


@given(st.text('ab1.,;\t "#\n\r-', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert {len(row) for row in table.rows} == {len(table.names)}
