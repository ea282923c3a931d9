import csv
import gzip
import io
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.watch.files import reading
from beacon.watch.files.layout import Layout, UnreadableFile, survey
from beacon.watch.files.lines import split

quick = settings(derandomize=True, deadline=None, max_examples=300)
TEXT = "71,title,Café €\n71,list price,7 USD\n82,title,Dune\n"
ROWS = [tuple(line.split(",")) for line in TEXT.splitlines()]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "items.csv"


def read_rows(path, layout, size):
    return (rows for rows, _ in reading.read_rows(path, layout, size))


def gather(runs):
    rows, problems = [], []
    for run in runs:
        rows += zip(run.lines, run.items, run.names, run.values, strict=True)
        problems += [(problem.line, problem.reason) for problem in run.problems]
    return rows, problems


def read(path, content, size=1000):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    rows, problems = gather(read_rows(path, survey(path), size))
    return [row[1:] for row in rows], problems


SAVED = {
    **{name: TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", " , "),
    "quotes": "".join(' "' + '" , "'.join(row) + '"\n' for row in ROWS),
    "empty rows": "\n" + TEXT.replace("\n", "\n \n,,\n"),
    "empty last column": TEXT.replace("\n", ",\n"),
    "header": "Item ID,attribute_name,Value\n" + TEXT,
    "title": "Spring prices,,\n\n" + TEXT,
    "details and header": "Exported,today\n\nitem,attribute,value\n" + TEXT,
    "sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "padding": TEXT.replace("\n", "\0\0\0\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_rows_are_the_same_however_the_file_was_saved(path, way):
    assert read(path, SAVED[way]) == (ROWS, [])


def test_decimal_commas_do_not_pass_for_the_separator(path):
    assert read(path, "a;price;1,299,000\n") == ([("a", "price", "1,299,000")], [])


def test_quotes_hold_separators_and_lines_and_are_text_elsewhere(path):
    text = 'a,note,"one, ""two""\r\nthree"\na,size,12" single\na,by,"Weird Al" Y\nbad\n'
    rows, problems = read(path, text)
    assert [row[2] for row in rows] == ['one, "two"\nthree', '12" single', '"Weird Al" Y']
    assert [line for line, _ in problems] == [5]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("a,price,10,50", "4 fields instead of 3"),
        ("a,price", "only 2 of the 3"),
        (",price,1", "item id is empty"),
        ("a, ,1", "attribute name is empty"),
        ("a" * 256 + ",price,1", "longer than 255"),
        ("a,note," + "x" * 10_001, "longer than 10,000"),
        ("a,note,x\0y", "NUL"),
        ("9.78E+12,price,1", "as a number"),
        ("24680.0,price,1", "as a number"),
        ('"24,680",price,1', "as a number"),
        ('a,note,"open', "quote is opened"),
        ('a,"open,1', "quote is opened"),
    ],
    ids=lambda text: text[:20].replace("\0", ""),
)
def test_a_bad_row_is_reported_and_costs_no_other(path, row, reason):
    rows, [(line, said)] = read(path, f"{TEXT}{row}\n{TEXT * 2000}")
    assert (rows, line) == (ROWS * 2001, 4)
    assert reason in said


def test_two_stray_quotes_do_not_swallow_the_rows_between(path):
    rows, problems = read(path, 'a,title,"Blue\na,price,5\na,size,12"\n')
    assert rows == [("a", "price", "5"), ("a", "size", '12"')]
    assert [line for line, _ in problems] == [1]


def test_a_bad_first_row_is_not_taken_for_a_title(path):
    assert [line for line, _ in read(path, "71,title\n" + TEXT)[1]] == [1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04" + bytes(50), "xlsx"),
        (gzip.compress(TEXT.encode(), mtime=0), "compressed"),
        (random.Random(1).randbytes(5000), "binary"),
        (b'[{"a":1,"b":2,"c":3}]', "JSON"),
        ("a,b,c\n".encode("utf-16-le"), "byte-order mark"),
        (TEXT.encode("utf-16")[:-1], "damaged"),
        (TEXT.encode() * 30_000 + TEXT.encode("cp1252"), "two encodings"),
        (b"just some words\n", "three fields"),
        (b"value,item,attribute\n1,a,price\n", "in that order"),
        (b"id,title,price\n1,Dune,5\n", "is a header"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_hopeless_file_is_refused_with_its_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(UnreadableFile, match=cause):
        survey(path)


def test_an_accent_deep_in_a_file_settles_its_encoding(path):
    rows, _ = read(path, ("a,b," + "c" * 999 + "\n").encode() * 1500 + TEXT.encode("cp1252"))
    assert rows[-3:] == ROWS


def test_a_huge_line_takes_little_memory(path):
    path.write_text(f"a,b,{'x' * 30_000_000}\na,b,c\n")
    tracemalloc.start()
    rows, problems = gather(read_rows(path, survey(path), 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows, [line for line, _ in problems]) == ([(2, "a", "b", "c")], [1])
    assert peak < 5_000_000


@quick
@given(
    st.lists(st.text('xé€ ,;\t"\n', max_size=12), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    st.integers(1, 9),
)
def test_what_a_csv_writer_wrote_is_read_back(path, values, separator, encoding, size):
    rows = [("first", "plain", "row"), *((f"i{n}", f"n{n}", value) for n, value in enumerate(values))]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    assert read(path, text.getvalue().encode(encoding), size) == ([(*r[:2], r[2].strip()) for r in rows], [])


pieces = st.sampled_from(["a,b,c\n", "d,e,", '"', '""', ",", " ", "\n", "\r\n", "\r", "é", '"f"', "\0", "\t"])


@quick
@given(st.lists(pieces, max_size=25).map("".join), st.sampled_from(["utf-8", "utf-16le"]), st.integers(1, 4))
def test_any_text_reads_alike_in_bulk_by_line_and_when_resumed(path, text, encoding, size):
    path.write_bytes(text.encode(encoding))
    top = Layout(encoding, ",", 0, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_cut_in_bulk", lambda *_: None)
        expected = gather(read_rows(path, top, 1000))
    runs = []
    for run, bookmark in reading.read_rows(path, top, size):
        runs.append(run)
        assert gather([*runs, *read_rows(path, bookmark, 1000)]) == expected
    assert gather(runs) == expected


@settings(quick, max_examples=2000)
@given(
    st.lists(
        st.lists(st.sampled_from(['"', '""', '"x"', '"x,y"', " ", "z"]), max_size=3).map("".join),
        min_size=3,
        max_size=3,
    )
)
def test_quotes_in_any_field_are_read_alike_in_bulk_and_by_line(fields):
    line = ",".join(fields)
    if columns := reading._cut_in_bulk(f"{line}\n{line}\n", ","):
        assert columns == tuple([field] * 2 for field in split(line, ",", iter(()))[0])
