"""An expression means what it means in DuckDB, or is refused."""

import datetime as dt
import math
import random

import paceline
import pytest
from conftest import command, mutants, need

duckdb, pa, pq = need("duckdb"), need("pyarrow"), need("pyarrow.parquet")

pytestmark = pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")

ZONE = "America/New_York"
TIMES = ["2024-03-09 02:30:15", "2024-03-10 06:45:00", "1969-12-31 23:59:59.500", "2024-11-02 23:00:00", "2021-01-03"]
INSTANTS = [dt.datetime.fromisoformat(text) for text in TIMES] + [None]
TABLE = pa.table(
    {
        "n": [7.0, -1.5, 0.2, 2.5, None, 100.0],
        "i": [2, 0, -3, None, 31, 7],
        "f": pa.array([0.2, 0.1, 0.3, 2.5, -0.7, None], pa.float32()),
        "s": ["Abc", "00123", "NA", " a_c é ", "", None],
        "b": [True, False, None, True, False, True],
        "t": INSTANTS,
        "z": pa.array(INSTANTS[::-1], pa.timestamp("us", ZONE)),
        "u": pa.array(INSTANTS[1:] + INSTANTS[:1], pa.timestamp("us", ZONE)),
        "d": [dt.date(2024, 2, 29), dt.date(2023, 1, 1), None, dt.date(1969, 7, 20), dt.date(2024, 3, 31), None],
        "y": [1.0, 2, 3, 4, 5, 6],
    }
)

# By type: numbers, truths, texts, dates and timestamps. A capital stands for an expression of that type.
LEAVES = {
    "N": ["n", "i", "f", "0.2", "3", "-1.5"],
    "B": ["b", "true"],
    "S": ["s", "'NA'", "'a'"],
    "D": ["d", "date '2024-03-01'"],
    "T": ["t", "timestamp '2024-03-10 12:00:00'"],
    "Z": ["z", "u"],
}
PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
FORMS = {
    "N": [
        *["(N + N)", "(N - N)", "(N * N)", "(N / 4)", "(n % 3)", "(- N)", "abs(N)", "floor(N)", "round(N)", "sign(N)"],
        *["coalesce(N, N)", "least(N, N)", "nullif(N, N)", "if(B, N, N)", "length(S)", "strpos(S, 'c')", "(D - D)"],
        *["cast(f as double)", "cast(n as float)", "epoch(T)", "epoch(Z)", "(epoch(Z) - epoch(Z))", "weekday(D)"],
        *[f"{part}({time})" for part in [*PARTS, "dayofweek", "isodow", "dayofyear"] for time in "TZ"],
        *[f"date_diff('{part}', {time}, {time})" for part in PARTS for time in "DT"],
    ],
    "B": [
        *[f"({kind} {sign} {kind})" for kind in "NNSDTZ" for sign in ("=", "<=", ">")],
        *["(B and B)", "(B or B)", "(not B)", "(N is null)", "(S is null)", "(N between N and N)", "(D < T)"],
        *["(N in (0.2, 0.1, 7))", "(S in ('NA', ''))", "(S like '%a_%')", "(S ilike 'a%')", "(B is not true)"],
        *["(N is distinct from N)", "(Z > '2024-03-10 02:00:00')", "(D - D > 30)"],
    ],
    "S": [
        *["lower(S)", "upper(S)", "trim(S)", "(S || S)", "concat(S, i)", "substr(S, 2, 3)", "right(S, 2)"],
        *["replace(S, 'a', 'bb')", "split_part(S, '_', 2)", "cast(S as text)", "cast(i as text)", "cast(D as text)"],
        "case when B then S end",
    ],
    "D": ["cast(T as date)", "cast(Z as date)", "(D + 7)", "(D - i)", "coalesce(D, D)"],
    "T": [
        *["(T + interval '90 minutes')", "(D + interval '7 days')", "greatest(T, T)", "cast(D as timestamp)"],
        *[f"date_trunc('{part}', T)" for part in PARTS],
    ],
    "Z": ["(Z + interval '1 day')", "(Z + interval '24 hours')", "(Z - interval '3 hours')", "date_trunc('hour', Z)"],
}


def grown(kind, depth, dice):
    if depth == 0:
        return dice.choice(LEAVES[kind])
    pieces = dice.choice(FORMS[kind]).split("'")
    pieces[::2] = ["".join(grown(c, dice.randrange(depth), dice) if c in FORMS else c for c in p) for p in pieces[::2]]
    return "'".join(pieces)


@pytest.fixture
def compare(tmp_path):
    """Gives the expressions that were refused, and holds each of the others to DuckDB's values."""
    pq.write_table(TABLE, tmp_path / "t.parquet")
    connection = duckdb.connect()
    connection.execute(f"SET TimeZone = '{ZONE}'")
    connection.register("rows", TABLE)

    def is_accepted(expression):
        try:
            paceline.train(TABLE, "y", derive={"v": expression}, features="v", trees=1, threads=1)
        except paceline.Error:
            return False
        return True

    def compare(expressions):
        derive = {f"v{at}": expression for at, expression in enumerate(expressions) if is_accepted(expression)}
        paceline.train(TABLE, "y", derive=derive, features="n", trees=1).save(tmp_path / "m")
        files = (tmp_path / "m", tmp_path / "t.parquet", "--out", tmp_path / "out.parquet")
        assert command("predict", *files, "--keep", ",".join(derive)).returncode == 0
        ours, wrong = pq.read_table(tmp_path / "out.parquet"), []
        for name, expression in derive.items():
            theirs = connection.sql(f"SELECT {expression} FROM rows").to_arrow_table()[0].to_pylist()
            if not all(map(agree, ours[name].to_pylist(), theirs)):
                wrong.append((expression, ours[name].to_pylist(), theirs))
        assert not wrong
        return [expression for expression in expressions if expression not in derive.values()]

    return compare


def agree(ours, theirs):
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, float(theirs), rel_tol=1e-6, abs_tol=1e-6)
    return ours == theirs


@pytest.mark.parametrize("seed", mutants(3))
def test_generated_expressions_agree_or_are_refused(compare, seed):
    dice = random.Random(seed)
    expressions = [grown(dice.choice("NNBBS"), dice.randint(1, 3), dice) for _ in range(200)]
    assert len(compare(expressions)) < 40


def test_a_literal_meets_a_float32_in_its_precision(compare):
    assert not compare(["f <= 0.2", "f = 0.1", "f IN (0.3, -0.7)", "f BETWEEN 0.1 AND 0.2", "f * 2 > 0.4", "-f = 0.7"])
    assert not compare(["f <= n", "f::double <= 0.2", "coalesce(f, 0.2) = 0.2", "round(f, 1) = 0.3", "f + 0.1 = 0.3"])


def test_an_integer_meets_a_float32_in_its_precision(compare):
    assert not compare(
        ["f * i = 0.4", "i * f <= -0.9", "f + length(s) = 3.2", "f * day(t) = 1.8", "f / nullif(i, 0) = 0.1"]
    )
    assert not compare(["f <= i / 10", "f * floor(i) = 0.4", "f * sign(n) = 0.2", "coalesce(f, i) = 0.2"])


def test_formats_mean_the_same(compare):
    cases = [
        ("2024-01-02 5:06", "%Y-%m-%d %-H:%M"),
        ("2024-01-02 03:04:05", "%c"),
        ("2024-01-02 00:00:00.250000", "%Y-%m-%d %H:%M:%S.%f"),
        ("2024-01-02 00:00:00.25", "%Y-%m-%d %H:%M:%S.%g"),
        ("2024-01-02 03:04 EST", "%Y-%m-%d %H:%M %Z"),
        ("2024-07-02 03:04 Europe/Berlin", "%Y-%m-%d %H:%M %Z"),
        ("2024-01-02 03:04 +0530", "%Y-%m-%d %H:%M %z"),
        ("2024-01-02 03:04-05", "%Y-%m-%d %H:%M%z"),
        ("01/02/69", "%d/%m/%y"),
        ("680102", "%y%m%d"),
        ("2024-03", "%Y-%m"),
        ("2024", "%Y"),
        ("2024 060", "%Y %j"),
        ("10:30", "%H:%M"),
        ("Tue 2 Jan 2024 12 AM", "%a %-d %b %Y %I %p"),
        ("January 2, 2024 12:30", "%B %d, %Y %I:%M"),
        ("2024-01-02 100%", "%x 100%%"),
    ]
    assert not compare([f"epoch(strptime('{text}', '{format}')) % 100000000 % 86400" for text, format in cases])
    assert not compare([f"floor(epoch(strptime('{text}', '{format}')) / 86400)" for text, format in cases])
    assert compare(["n", "strptime('2024-01-02 03:04 IST', '%Y-%m-%d %H:%M %Z')"])


def test_what_has_two_meanings_is_refused_with_the_way_to_say_it():
    cases = [("d + 7", "INTERVAL.*date_diff"), ("d - d > 30", "date_diff"), ("weekday(t)", "isodow")]
    for expression, advice in [*cases, ("i = 9007199254740993", "AS TEXT")]:
        with pytest.raises(paceline.UsageError, match=advice):
            paceline.train(TABLE, "y", derive={"v": expression})
