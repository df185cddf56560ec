"""Subtotals and rows of means give the clean file's table, or a message. Data is never dropped."""

import numpy as np
import pandas as pd
import pytest

from gradfit import InputError
from gradfit.tables import delimited, spool, subtotals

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
    "unlabelled": lambda name, rows: [rows, summary(rows, "")],
    "named by group": lambda name, rows: [summary(rows, name), rows],
    "means": lambda name, rows: [rows, summary(rows, f"{name} Average", how="mean")],
    "both": lambda name, rows: [rows, summary(rows, "Sum"), summary(rows, "Avg", how="mean")],
}


@pytest.mark.parametrize("closing", [[], [summary(SALES, "Grand Total")]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_subtotals_are_skipped_and_noted(read, layout, closing):
    table = read(csv(*grouped(LAYOUTS[layout]), *closing))
    assert table.values == SALES.to_dict("list")
    assert "subtotals or means, on lines" in table.notes


def test_nested_subtotals_among_dates_and_in_many_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1500)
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


@pytest.mark.parametrize(("label", "shop"), [("", "shop c"), ("Mean", "Average")])
def test_means_are_found_without_a_label_and_beside_a_grade(read, label, shop):
    data = SALES.replace("shop c", shop)
    assert read(csv(data, summary(data, label, how="mean", places=6))).values == data.to_dict(
        "list"
    )


def test_a_lone_closing_subtotal_is_skipped(read):
    assert read("k,y\na,20\nb,45\nc,31\nSubtotal,96\n").values["y"] == [20, 45, 31]


def test_a_name_like_a_label_stays_among_true_subtotals(read):
    text = csv(*grouped(LAYOUTS["bare"])).replace("shop f", "Total Wine")
    assert read(text).values["sales"] == SALES.sales.tolist()


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        (csv(*grouped(LAYOUTS["excel"])).replace("18.0,179.75", "21,190"), 10, "unlike others"),
        (csv(SALES[:4], summary(SALES[:3], "Subtotal"), SALES[4:]), 6, "do not give it"),
        (csv(SALES, summary(SALES[:3], "Average", how="mean")), 14, "do not give it"),
        (csv(SALES, summary(SALES, "Mean", how="mean").assign(staff=13)), 14, "only some"),
        ("region,b\nGood,9\nPoor,1\nAverage,5\n", 4, "by chance"),
        ("region,b\nMean Girls,53\na,6\nb,62\nc,81\nd,19\ne,95\n", 2, "by chance"),
        ("region,b\nShell,2\nBP,4\nTotal,6\nEni,5\n", 4, "by chance"),
    ],
)
def test_a_doubtful_row_is_refused_or_kept_on_request(read, text, line, reason):
    with pytest.raises(InputError, match=f"line {line} .*{reason}.*--categorical 'region'"):
        read(text)
    kept = read(text, text=["region"])
    assert len(kept.places) == len(read(text, verbatim=True).places) == text.count("\n") - 1
    assert "It is kept as data" in kept.notes


def test_too_many_subtotals_are_refused(read, monkeypatch):
    monkeypatch.setattr(subtotals, "MOST_LABELS", 2)
    with pytest.raises(InputError, match="more than 2 like it"):
        read(csv(*grouped(LAYOUTS["bare"])))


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
    with pytest.raises(InputError, match=r"line 18 .* any subtotals.*--categorical 'region'"):
        read(text)
    assert len(read(text, text=["region"]).places) == 17


@pytest.mark.parametrize("closing", [[], [summary(SALES, "Grand Total")]])
@pytest.mark.parametrize("layout", ["excel", "bare", "above", "means"])
def test_rows_to_predict_keep_their_subtotals(read, layout, closing):
    text = csv(*grouped(LAYOUTS[layout]), *closing)
    assert len(read(text, verbatim=True).places) == text.count("\n") - 1


def test_rows_to_predict_lose_a_closing_row_of_means(read):
    text = csv(SALES, summary(SALES, "Average", how="mean"))
    assert read(text, verbatim=True).values == SALES.to_dict("list")
