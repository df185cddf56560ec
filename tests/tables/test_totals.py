"""Subtotals and rows of means give the clean file's table, or a message. Data is never dropped."""

import numpy as np
import pandas as pd
import pytest

from gradfit import InputError
from gradfit.tables import delimited, storage, totals

SALES = pd.DataFrame(
    {
        "region": ["North"] * 4 + ["South"] * 3 + ["East"] + ["West"] * 4,
        "shop": [f"shop {letter}" for letter in "abcdefghijkl"],
        "staff": [3, 8, 5, 12, 7, 2, 9, 4, 6, 11, 3, 10],
        "sales": [31.5, 82.25, 47, 130.75, 66.5, 25, 88.25, 39.5, 64, 104.5, 28.75, 97],
    }
)
NUMBERS = ["staff", "sales"]


def csv(*parts):
    return pd.concat(parts)[SALES.columns].to_csv(index=False)


def summary(rows, region, shop="", how="sum", places=2):
    numbers = rows[NUMBERS].agg(how).round(places)
    return pd.DataFrame([{"region": region, "shop": shop, **numbers}])


def grouped(arrange):
    groups = SALES.groupby("region", sort=False)
    return [part for name, rows in groups for part in arrange(name, rows)]


LAYOUTS = {
    "excel": lambda name, rows: [rows, summary(rows, f"{name} Total")],
    "bare": lambda name, rows: [rows, summary(rows, "Subtotal")],
    "second column": lambda name, rows: [rows, summary(rows, name, "TOTAL:")],
    "german": lambda name, rows: [rows, summary(rows, f"{name} Ergebnis")],
    "chinese": lambda name, rows: [rows, summary(rows, name, "小计")],
    "above": lambda name, rows: [summary(rows, name, "Total"), rows],
    "means": lambda name, rows: [rows, summary(rows, f"{name} Average", how="mean")],
    "both": lambda name, rows: [rows, summary(rows, "Sum"), summary(rows, "Avg", how="mean")],
}


@pytest.mark.parametrize("closing", [[], [summary(SALES, "Grand Total")]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_subtotals_are_skipped_and_noted(read, layout, closing):
    table = read(csv(*grouped(LAYOUTS[layout]), *closing))
    assert table.values == SALES.to_dict("list")
    assert "with totals of other rows" in table.notes


def test_nested_subtotals_among_dates_and_in_many_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(storage, "MEMORY_BYTES", 1500)
    amounts = np.random.default_rng(0).integers(-50, 500, (5, 12, 20))
    lines = ["day,amount"]
    for year, months in enumerate(amounts, 2020):
        for month, days in enumerate(months, 1):
            lines += [f"{year}-{month:02}-{day:02},{n}" for day, n in enumerate(days, 1)]
            lines.append(f"Month {month} total,{days.sum()}")
        lines.append(f"Total {year},{months.sum()}")
    table = read("\n".join(lines))
    assert table.values["amount"] == amounts.ravel().tolist()
    assert (table.columns["day"].kind, table.columns["day"].fault) == ("date", None)
    assert table.places[20] == "line 23"


@pytest.mark.parametrize("label", ["Average", "MEAN:", "Overall average", "Durchschnitt"])
@pytest.mark.parametrize("places", [0, 1, 6])
def test_a_closing_row_of_means_is_skipped_however_it_is_rounded(read, label, places):
    table = read(csv(SALES, summary(SALES, label, how="mean", places=places)))
    assert table.values == SALES.to_dict("list")
    assert "Skipped line 14" in table.notes


def test_means_are_found_beside_a_grade(read):
    data = SALES.replace("shop c", "Average")
    assert read(csv(data, summary(data, "Mean", how="mean"))).values == data.to_dict("list")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("firm,b\nx,2\ny,4\nTotal,6\n", 2),
        ("firm,b\nTotal,6\nx,2\ny,4\n", 2),
        ("firm,b\nx,20\ny,41\nz,13\nAll firms,74\n", 3),
        ("firm,year,age,b\nx,2020,7,2\ny,2021,8,4\nTotal,2021,9,6\n", 2),
        ("sex,b\nM,1\nF,2\nTotal,3\nM,2\nF,4\nTotal,6\n", 4),
        ("k,b\nx,19.99\ny,19.99\nA total,39.98\nz,59.97\nw,19.99\nB total,79.96\n", 4),
        ("k,b\na,39.98\nb,19.99\nc,59.97\nd,0\ne,0\nf,79.96\nAverage,33.3167\n", 6),
        ("firm,b\nShell,2\nBP,4\nTotal,3\n", 3),
        ("grade,b\nGood,2\nPoor,9\nAverage,3\n", 3),
        ("k,b\nBo,2\nAl,9\nDi,3\nMean,8\nMax,5\n", 5),
    ],
)
def test_a_row_is_skipped_if_it_is_labelled_and_adds_up(read, text, rows):
    assert len(read(text).places) == rows


def test_a_lone_closing_subtotal_is_skipped(read):
    assert read("k,y\na,20\nb,45\nc,31\nSubtotal,96\n").values["y"] == [20, 45, 31]


def test_a_name_like_a_label_stays_among_true_subtotals(read):
    text = csv(*grouped(LAYOUTS["bare"])).replace("shop f", "Total Wine")
    assert read(text).values["sales"] == SALES.sales.tolist()


GRAND = summary(SALES, "Grand Total")
COMPACT = grouped(lambda name, rows: [summary(rows, name), rows])
NESTED = [summary(SALES[:7], "Inland"), *COMPACT[:4], summary(SALES[7:], "Coast"), *COMPACT[4:]]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (csv(*grouped(LAYOUTS["excel"])).replace("18.0,179.75", "21,190"), "line 10:"),
        (csv(SALES[:4], summary(SALES[:6], "Subtotal"), SALES[4:]), "line 6:"),
        (csv(SALES, summary(SALES[:9], "Total")), "line 14:"),
        (csv(SALES, summary(SALES, "")), "line 14:"),
        (csv(summary(SALES, "World"), SALES), "line 2:"),
        (csv(SALES, summary(SALES, "", how="mean", places=9)), "line 14:"),
        (csv(*grouped(lambda name, rows: [rows, summary(rows, "")])), "lines 6, 10, 12, 17:"),
        (csv(*COMPACT), "lines 2, 7, 11, 13:"),
        (csv(*COMPACT, GRAND), "lines 2, 7, 11, 13:"),
        (csv(*NESTED, GRAND), "lines 2, 3, 8, 12, 13, 15:"),
    ],
    ids=range(10),
)
def test_doubtful_rows_are_named_and_one_option_settles_them(read, text, lines):
    with pytest.raises(InputError, match=f"{lines} .*--totals keep.*--totals skip"):
        read(text)
    assert len(read(text, totals="keep").places) == text.count("\n") - 1
    assert read(text, totals="skip").values == SALES.to_dict("list")


def test_a_long_file_s_subtotals_are_found_from_its_ends(read, monkeypatch):
    monkeypatch.setattr(totals, "_END_ROWS", 30)
    groups = np.random.default_rng(1).integers(100, 5000, (40, 5, 2))
    rows = [row for group in groups for row in (group.sum(axis=0), *group)]
    text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows)
    with pytest.raises(InputError, match=r"lines 2, 8, 14.*--totals skip"):
        read(text)
    assert read(text, totals="skip").values["b"] == groups[..., 1].ravel().tolist()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("rows", [5, 7, 12, 30])
@pytest.mark.parametrize("start", [(2, 2, 4), (1, 2, 4), (1, 1, 2), (137, 411, 548)])
@pytest.mark.parametrize("reach", [2, 3, 99])
def test_a_series_is_not_taken_for_totals(read, start, reach, rows, order):
    series = list(start)
    while len(series) < rows:
        series.append(sum(series[-reach:]))
    text = "x,y\n" + "".join(f"{x},{5 * x}\n" for x in series[::order])
    assert read(text).values["x"] == series[::order]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("ratio", "digits"), [(0.5, 20), (0.5, 1), (1.618034, 0)])
def test_a_rounded_geometric_series_is_not_taken_for_totals(read, ratio, digits, order):
    series = [round(1000 * ratio**n, digits) for n in range(25)][::order]
    assert read("x,y\n" + "".join(f"{x},{3 * x}\n" for x in series)).values["x"] == series


def generated_table(rng):
    rows, width = rng.choice([4, 6, 10, 30, 120]), rng.integers(1, 5)
    draws = [
        lambda: rng.integers(0, rng.choice([2, 6, 100, 10_000]), rows),
        lambda: rng.normal(0, rng.choice([1, 30]), rows).round(rng.integers(0, 4)),
        lambda: rng.lognormal(3, 1.5, rows).round(rng.integers(0, 3)),
        lambda: rng.poisson(2, rows) * 19.99,
        lambda: np.arange(rows) + 1,
    ]
    table = pd.DataFrame({f"x{n}": draws[rng.integers(5)]() for n in range(width)})
    table["y"] = (table.x0 * 3 + rng.choice([0, 1]) * rng.normal(size=rows)).round(2)
    names = ["Good", "Poor", "", *(["Average", "Mean Girls"] if rows > 10 else [])]
    table.insert(0, "k", rng.choice(names, rows))
    return table.sort_values("y") if rng.random() < 0.3 else table


def test_a_generated_table_keeps_all_its_rows_and_is_not_refused(read):
    rng = np.random.default_rng(0)
    for _ in range(150):
        table = generated_table(rng)
        assert read(table.to_csv(index=False)).values["y"] == table.y.tolist()


@pytest.mark.parametrize("word", ["Average", "Total", "Mean Girls", ""])
@pytest.mark.parametrize("top", [2, 6, 1000])
def test_categories_that_read_like_labels_are_data(read, word, top):
    rng = np.random.default_rng(top)
    for share in (0.01, 0.1, 0.4):
        names = rng.choice([word, "Good", "Poor"], 150, p=[share, 0.5 - share, 0.5])
        cells = zip(names, *rng.integers(0, top, (2, 150)), strict=True)
        rows = [f"{name},{a},{b}\n" for name, a, b in cells]
        assert len(read("grade,a,b\n" + "".join(rows)).places) == 150


GRADED = "Good,4,51\nPoor,2,38\nFair,9,44\nGood,1,67\nPoor,7,30\nFair,3,58\nGood,8,49\n"
CORNERS = [(a, b, c) for a in (100, 180) for b in (20, 90) for c in (310, 450)]
DESIGN = "".join(f"corner,{a},{b},{c},{a + b + c + n % 3}\n" for n, (a, b, c) in enumerate(CORNERS))
DAYS = [(3.2, 11.8), (5.1, 16.3), (-1.4, 7.2), (8.3, 21.9), (6.6, 12.4)]


@pytest.mark.parametrize(
    "text",
    [
        f"grade,a,y\n{GRADED}Average,6,71\n",
        f"grade,a,y\nAverage,6,71\n{GRADED}",
        "surgery,a,y\n" + GRADED.replace("Good", "Total").replace("Poor", "Subtotal"),
        "surgery,a,y\n" + GRADED.replace("Poor", "Subtotal gastrectomy"),
        "stat,t\n" + "".join(f"min,{a}\nmax,{b}\navg,{(a + b) / 2:.1f}\n" for a, b in DAYS),
        f"run,a,b,c,y\n{DESIGN},140,55,380,576\n",
        f"run,a,b,c,y\n{DESIGN},140,55,380,630\n",
        f"run,a,b,c,y\n{DESIGN}Mean,140,55,380,630\n",
        "note,grams,y\na,500,39.98\n,250,19.99\nc,500,39.98\na,250,19.99\n,750,59.97\n",
        "loss,a,y\nNo,0,0\nPart,0,0\nTotal,1000,500\nPart,2500,500\nNo,1000,0\nTotal,1000,0\n"
        "Part,0,500\nNo,1000,0\n",
    ],
)
def test_ordinary_files_keep_every_row(read, text):
    table = read(text)
    assert (len(table.places), table.notes) == (text.count("\n") - 1, "")


def test_a_pivot_table_s_means_are_skipped_though_it_calls_them_totals(read):
    parts = grouped(lambda name, rows: [rows, summary(rows, f"{name} Total", how="mean")])
    closing = summary(SALES, "Grand Total", how="mean")
    assert read(csv(*parts, closing)).values == SALES.to_dict("list")


@pytest.mark.parametrize("how", ["sum", "mean"])
@pytest.mark.parametrize("index", ["shop", ["region", "shop"]])
def test_the_margin_of_a_pandas_pivot_table_is_skipped(read, index, how):
    text = SALES.pivot_table(NUMBERS, index, aggfunc=how, margins=True).to_csv()
    assert sorted(read(text).values["sales"]) == sorted(SALES.sales)


@pytest.mark.parametrize("how", ["count", "max", "min"])
def test_a_spreadsheet_s_other_subtotals_are_refused(read, how):
    parts = grouped(lambda name, rows: [rows, summary(rows, f"{name} {how.title()}", how=how)])
    text = csv(*parts, summary(SALES, f"Grand {how.title()}", how=how))
    with pytest.raises(InputError, match="lines 6, 10, 12, 17, 18: "):
        read(text)
    assert read(text, totals="skip").values == SALES.to_dict("list")
    assert len(read(text, totals="keep").places) == 17


@pytest.mark.parametrize("closing", [[], [summary(SALES, "Grand Total")]])
@pytest.mark.parametrize("layout", ["excel", "bare", "above", "means"])
def test_rows_to_predict_keep_their_subtotals(read, layout, closing):
    text = csv(*grouped(LAYOUTS[layout]), *closing)
    assert len(read(text, verbatim=True).places) == text.count("\n") - 1


@pytest.mark.parametrize("label", ["Average", "Total"])
def test_rows_to_predict_keep_a_closing_total(read, label):
    table = read(f"x,y\n1,20\n2,45\n3,31\n{label},96\n", verbatim=True)
    assert (table.values["x"], table.columns["x"].fault) == ([1, 2, 3, None], None)


@pytest.mark.parametrize("sizes", [(1, 5, 1, 3), (1, 1, 2, 1, 3), (5, 1), (1, 7), (4, 4, 1)])
def test_unlabelled_subtotals_are_found_though_some_groups_have_one_row(read, sizes):
    random, lines, kept = np.random.default_rng(1), ["name,x,y"], []
    for group, size in enumerate(sizes):
        rows = random.integers(1, 500, (size, 2))
        lines += [f"r{group}s{at},{x},{y}" for at, (x, y) in enumerate([rows.sum(axis=0), *rows])]
        kept += rows[:, 1].tolist()
    with pytest.raises(InputError, match="There may be totals on lines 2, "):
        read("\n".join(lines))
    assert read("\n".join(lines), totals="skip").values["y"] == kept


def test_closing_statistics_without_a_mean_are_refused(read):
    text = "name,x\n" + "".join(f"p{i},{i * i}\n" for i in range(9)) + "Min,0\nMax,64\nCount,9\n"
    with pytest.raises(InputError, match="lines 11, 12, 13"):
        read(text)
    assert len(read(text, totals="skip").values["x"]) == 9


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ([], ["Total: Account,900,900", "Total: Search,200,200"]),
        (["Grand total,900,900"], []),
        ([], ["Total,900,900", "Rows: 9,,"]),
        ([], ["Total,900,900", "Average,9,9"]),
        ([], ["Total,204,45", "Prior year total,190,40"]),
    ],
)
def test_totals_around_a_filtered_export_are_refused(read, above, below):
    text = "\n".join(["name,x,y", *above, *(f"p{i},{i * i},{9 - i}" for i in range(9)), *below])
    with pytest.raises(InputError, match="There may be totals"):
        read(text)
    kept = read(text, totals="skip").values["x"]
    assert [x for x in kept if x is not None] == [i * i for i in range(9)]


def test_the_largest_firm_may_be_named_like_a_total(read):
    rows = "".join(f"p{i},{i * i}\n" for i in range(9))
    assert len(read(f"name,x\nTotal Wine,900\n{rows}All Saints,800\n").values["x"]) == 11


@pytest.mark.parametrize("first", ["2024,All,3", "1990,Suma,61"])
def test_a_first_row_that_is_merely_the_largest_is_data(read, first):
    rows = "".join(f"{2020 - i},p{i},{40 + i * i % 11}\n" for i in range(9))
    assert len(read(f"year,name,x\n{first}\n{rows}").values["x"]) == 10


def test_a_closing_total_is_refused_though_the_opening_one_adds_up(read):
    rows = "".join(f"p{i},{i * i},{9 - i}\n" for i in range(9))
    with pytest.raises(InputError, match="totals on line 12"):
        read(f"name,x,y\nTotal,204,45\n{rows}Total,900,900\n")
