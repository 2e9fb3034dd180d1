"""Tables as people save them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastqnn._fit.columns import choose_inputs
from fastqnn._io.tables.layout import ReadOptions
from fastqnn._io.tables.parquet import Parquet, is_parquet
from fastqnn._io.tables.reading import Expected, read_table

from .helpers import mangled

CLEAN = """width,mass,kind
1.5,1200,café
-0.25,,"b, c"
3,2500.75,café
4e-2,7,d
"""
SEMICOLONS = "width;mass;kind\n1,5;1200;café\n-0,25;;b, c\n3;2500,75;café\n4e-2;7;d\n"
TABS = SEMICOLONS.replace(";", "\t").replace(",5", ".5").replace(",25", ".25").replace(",75", ".75")


@pytest.fixture(params=[(), ("width", "mass")], ids=["as text", "as numbers"])
def read(request, tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(
            path, ReadOptions(**options), lambda notice: None, Expected(request.param)
        )

    return read


def assert_clean(table):
    assert list(table.columns) == ["width", "mass", "kind"]
    np.testing.assert_array_equal(table.numbers("width"), [1.5, -0.25, 3, 0.04])
    np.testing.assert_array_equal(table.numbers("mass"), [1200, np.nan, 2500.75, 7])
    distinct, places = table.texts("kind")
    assert [distinct[place] for place in places] == ["café", "b, c", "café", "d"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        TABS,
        CLEAN.replace(",", ", ").replace("b,  c", "b, c"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", "\r\n"),
        TABS.replace("b, c", '"b, c"').replace("width", '"width"'),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("b, c", "b,\xa0c").replace("é", "e\u0301", 1),
        TABS.encode("utf-16"),
        "Field notes\n\n" + CLEAN,
        "Field notes, March\n" + CLEAN,
        "Field notes,,\nAuthor,someone,\n,,\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("\n3,", "\n\n   \n,,\n,\n3,") + ",,\n\n",
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",n/a,"),
        CLEAN.replace(",,", ",?,"),
        CLEAN.replace("2500.75", '"2,500.75"').replace("1200", '"1,200"'),
        SEMICOLONS.replace("2500,", "2.500,").replace("1200", "1.200"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("-0.25", "(0.25)"),
        CLEAN.replace("1200", "1200 kg").replace("0.75", "0.75 kg").replace(",7", ",7kg"),
        CLEAN.replace("1200", "₹1200").replace("2500", "₹ 2500").replace(",7", ",₹7"),
        SEMICOLONS.replace("2500,75", "2500.75"),
        CLEAN.replace("1200", "$1200").replace("2500", "$2500").replace(",7", ",$7"),
    ],
)
def test_every_form_gives_the_clean_table(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize("sep", ",\t|")
@pytest.mark.parametrize("gap", ["", "nan", "NA", " "])
def test_plain_files_with_gaps_spaces_and_titles(read, sep, gap):
    text = f"Mesures à Orléans\nwidth,mass,kind\n +1.5 ,{gap},a\n,,\n.5e1,007, b"
    table = read(text.replace(",", sep))
    np.testing.assert_array_equal(table.numbers("width"), [1.5, 5])
    np.testing.assert_array_equal(table.numbers("mass"), [np.nan, 7])
    assert table.texts("kind")[0] == ["a", "b"]
    assert table.describe("mass", 0).endswith(f"line 3, column 'mass': {gap.strip()!r}")


def test_parquet_and_chinese(read, tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, "utf-8")
    pd.read_csv(tmp_path / "clean.csv").astype({"kind": "category"}).to_parquet(tmp_path / "any")
    assert is_parquet(tmp_path / "any")
    assert_clean(Parquet(tmp_path / "any").sample())
    for encoding, stated in (("utf-8", None), ("utf-16", None), ("gbk", "gbk")):
        assert read("长度,城市\n1,北京\n".encode(encoding), encoding=stated).texts("城市")[0] == [
            "北京"
        ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("\n3,", "\n\nthree,"), "line 5, column 'width': 'three'"),
        (CLEAN.replace("\n3,", "\ninf,"), "line 4, column 'width'"),
        (CLEAN.replace("\n3,", '\n"3,5",'), "line 4, column 'width'"),
        (CLEAN.replace("\n3,", "\n3%,"), "line 4, column 'width'"),
        (CLEAN.replace("kind\n", "kind\nmm,g,\n"), "line 2, column 'width'.*second header"),
        (CLEAN.replace("\n3,", "\n"), "line 4 has 2 cells.*'kind'"),
        (CLEAN.replace(",d", ",d,e"), "line 5 has 4 cells"),
        (CLEAN.replace(",d", ',"d\n5,6,e'), "line 5 has a quote"),
        (CLEAN + ",3707.75,Total\n", "line 6, column 'kind'.*totals"),
        (CLEAN.replace("kind\n", "kind\n,-,\n"), "line 2, column 'mass'.*second header"),
        (CLEAN.replace("kind\n", "kind\n,,-\n"), "line 2, column 'kind'.*second header"),
        (CLEAN.replace("mass", "width"), "two columns named 'width'"),
        (CLEAN.partition("\n")[2], "--no-header"),
        ("a;b\n1,234;x\n5,678;y\n", "line 2, column 'a'.*--decimal"),
        ("a\tb\n1.234\t1,5\n2.345\t2,5\n", "line 2, column 'a'.*--decimal"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("a,b\n", "no rows"),
        (b"", "empty"),
        (b"PK\x03\x04", "spreadsheet"),
        ("a;b\n48.123;1,5\n12.345;2,5\n", "line 2, column 'a'.*--decimal"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w\n5,v\n', "line 3 has a quote.*line 5"),
        ('a,b\n1,x\n2,"\n3,z\n4,"\n5,v\n', "line 3 has a quote.*line 5"),
        ("a,b,c\n" + "2,3.5,x\n" * 4 + "8,14,\n", "line 6.*totals"),
        ("a,b\n" + "2,x\n" * 9 + "7,Total sales\n", "line 11.*totals"),
        ("a\n60%\n0.6\n50%\n", "line 3, column 'a'"),
        ("a\n60 kg\n130 lb\n50 kg\n", "line 3, column 'a'"),
    ],
)
def test_faults_and_ambiguities_are_named(read, content, message):
    def inputs():
        table = read(content)
        return choose_inputs(table, list(table.columns), (), (), print)

    with pytest.raises(ValueError, match=message):
        inputs()


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1,234;x\n", decimal=",").numbers("a") == 1.234
    assert read("a;b\n1,234;x\n", decimal=".").numbers("a") == 1234
    mixed = read("a;b\n48.123;1,5\n", decimal=".")
    assert (mixed.numbers("a"), mixed.numbers("b")) == (48.123, 1.5)
    assert read("1,2\n3,4\n", header=False).numbers("column2").tolist() == [2, 4]
    assert read(" a  b\n 1   2 \n", sep=" ").numbers("b") == 2
    assert_clean(read("x,y,z\n" + CLEAN, skip_rows=1))


def test_narrow_tables_and_unusual_headers(read):
    np.testing.assert_array_equal(read('a\n1\n""\n2\n').numbers("a"), [1, np.nan, 2])
    assert read(",a\n0,0.5\n1,2\n").numbers("a").tolist() == [0.5, 2]
    assert read("a\n1,5\n2,5\n", decimal=",").numbers("a").tolist() == [1.5, 2.5]
    assert list(read("#name,y\nbo,yes\ncy,no\n").columns) == ["#name", "y"]


def test_identifiers_are_left_out(read):
    frame = pd.DataFrame(
        {"year": range(1990, 2020), "Number of rooms": [1, 2, 3] * 10, "town": list("abc") * 10}
    )
    frame["PassengerId"], frame["name"] = np.arange(30) * 7, [f"person {n}" for n in range(30)]
    frame["day"], frame["nothing"] = ["2024-03-01", "2024-03-02"] * 15, None
    table = read(frame.to_csv())
    chosen = choose_inputs(table, list(table.columns), (), (), print)
    assert chosen == {
        "year": "numbers",
        "Number of rooms": "numbers",
        "town": "categories",
        "day": "dates",
    }


def test_fuzzed_files_are_read_or_refused(read, tmp_path):
    from fastqnn.datasets import read_curves

    rng, refused = np.random.default_rng(0), 0
    curves = b"@timeStamps true\n@classLabel true a\n@data\n"
    curves += b"(0,1),(1,2):(0,3):a\n(2020-01-01,5):(2020-01-02,1):a\n"
    for attempt in range(1500):
        source = (
            CLEAN.encode(),
            SEMICOLONS.encode(),
            curves,
            curves.replace(b"true", b"no", 1),
            b"1 2 3\n2 4 5",
        )[attempt % 5]
        data = mangled(source, rng, b'\n\r\t ,;:.()"@#%$-e019\x00\xff\xe4')
        try:
            if attempt % 5 < 2:
                table = read(data)
                choose_inputs(table, list(table.columns), (), (), lambda notice: None)
            else:
                (tmp_path / "table.csv").write_bytes(data)
                read_curves(tmp_path / "table.csv")
        except ValueError as error:
            refused += 1
            assert "table.csv" in str(error)  # noqa: PT017
    assert 300 < refused < 1400


def test_codes_are_categories_and_days_are_inputs(read):
    rows = [f"{n + 1},{['02134', '10001', '00501'][n % 3]},{n % 7}.5\n" for n in range(30)]
    table = read("day,zip,x\n" + "".join(rows))
    kinds = choose_inputs(table, list(table.columns), (), (), print)
    assert kinds == {"day": "numbers", "zip": "categories", "x": "numbers"}


@given(
    st.lists(st.text('ab1 ,;"\n', max_size=5), min_size=3, max_size=12),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_a_table_is_read_whole_or_refused(tmp_path_factory, texts, sep, is_careless):
    """A careless writer leaves stray quotes as they are."""
    rows = [["x", "note", "y"], *([f"{n}.5", text, "k"] for n, text in enumerate(texts))]
    csv.writer(content := io.StringIO(), delimiter=sep).writerows(rows)
    lines = (sep.join(cell.replace("\n", "").replace(sep, "") for cell in row) for row in rows)
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    path.write_text("\n".join(lines) if is_careless else content.getvalue(), newline="")
    try:
        numbers = read_table(path, ReadOptions(), print).numbers("x")
    except ValueError as error:
        assert "drawn.csv" in str(error)  # noqa: PT017
        assert any('"' in text or "\n" in text for text in texts)
    else:
        np.testing.assert_array_equal(numbers, np.arange(len(texts)) + 0.5)


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=6), min_size=1, max_size=8),
    st.sampled_from(["\t", ",", " ", ".ts"]),
    st.integers(0, 200),
)
def test_curves_are_read_whole_or_refused(tmp_path_factory, curves, form, damaged):
    from fastqnn.datasets import read_curves

    cells = [[*map(repr, curve)] for curve in curves]
    if is_damaged := damaged < len(cells):
        cells[damaged][0] = "oops"
    text = "\n".join(
        ",".join(row) + ":1" if form == ".ts" else form.join(["1", *row]) for row in cells
    )
    path = tmp_path_factory.getbasetemp() / "drawn.txt"
    path.write_text("@classLabel true 1\n@data\n" * (form == ".ts") + text)
    if is_damaged:
        with pytest.raises(ValueError, match=r"drawn\.txt, line"):
            read_curves(path)
    else:
        assert [case[0].tolist() for case in read_curves(path).cases] == curves
