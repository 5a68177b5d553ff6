import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.commands import spanwatch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    spanwatch(
        "forecast", "simulate", "--out", "all.csv", "--bridges", 80, "--last-year", 2024, cwd=folder
    )
    table = pd.read_csv(folder / "all.csv").drop(
        columns=["overall", "superstructure", "substructure"]
    )
    table.assign(name="<b>x</b>").rename(columns={"id": "Nr"}).to_csv(
        folder / "own.csv", index=False
    )
    spanwatch("forecast", "fit", "own.csv", "--column", "id=Nr", "--out", "m.swf", cwd=folder)
    return folder


def run(folder, words, **options):
    return spanwatch("forecast", *words.split(), cwd=folder, **options)


def test_predict_remembers_the_mapping_and_writes_the_fixed_columns(folder):
    run(folder, "predict m.swf own.csv --until 2030 --out f.csv --report f.html")
    assert (folder / "f.csv").read_text().startswith("id,component,scenario,year,mean,low,high,")
    forecast = pd.read_csv(folder / "f.csv")
    assert set(forecast["scenario"]) == {"as_before", "do_nothing", "repair"}
    assert (forecast["year"] == 2030).sum() == 80 * 3
    assert "&lt;b&gt;x&lt;/b&gt;" in (folder / "f.html").read_text()


def test_rank_and_outlook_give_json(folder):
    assert (
        len(json.loads(run(folder, "rank m.swf own.csv --until 2030 --top 3 --json").stdout)) == 3
    )
    assert len(json.loads(run(folder, "outlook m.swf own.csv --until 2030 --json").stdout)) == 12


def test_plan_writes_its_works_and_says_what_it_assumed(folder):
    words = "plan m.swf own.csv --budget 1e6 --start 2026 --until 2035 --cost-poor 1500 --alarm SIM-0002"
    words += " --out p.csv --report p.html --workbook p.xlsx --engineer Ana --json"
    figures = json.loads(run(folder, words).stdout)
    works = pd.read_csv(folder / "p.csv")
    assert works.iloc[0][["id", "action"]].tolist() == ["SIM-0002", "inspect"]
    assert works["cost"].sum() == pytest.approx(
        sum(row["spent"] for row in figures["outlook"] if row["budget"] == 1e6)
    )
    assert "costs 1,500 once it is poor" in (folder / "p.html").read_text()
    assert "<div>Ana</div>" in (folder / "p.html").read_text()
    sheets = pd.read_excel(folder / "p.xlsx", sheet_name=None)
    assert sheets["Works"]["Cost"].tolist() == works["cost"].tolist()
    assert sheets["Years"]["Spent"].tolist() == [row["spent"] for row in figures["yearly"]]


def test_backtest_and_compare_print_their_tables(folder):
    assert "Markov chain" in run(folder, "backtest own.csv --column id=Nr").stdout
    figures = json.loads(
        run(folder, "compare own.csv --column id=Nr --rows 120 --json --report c.html").stdout
    )["deck"]
    assert {"WOA-ELM", "ELM", "BPNN", "DT", "SVM"} <= set(figures["methods"])
    assert len(figures["sweep"]) == 18
    assert (folder / "c.html").read_text().count("Plotly.newPlot(") >= 9


def test_a_single_year_says_that_it_falls_back(folder):
    table = pd.read_csv(folder / "all.csv")
    table[table["year"] == 2024].to_csv(folder / "one.csv", index=False)
    assert "age-based model" in run(folder, "fit one.csv --out one.swf").stderr


def test_an_input_is_never_overwritten(folder):
    before = (folder / "own.csv").read_bytes()
    assert (
        "also an input"
        in run(folder, "predict m.swf own.csv --until 2030 --out own.csv", expect=2).stderr
    )
    assert (folder / "own.csv").read_bytes() == before


def test_forecasting_loads_neither_tensorflow_nor_scikit_learn():
    check = "import sys, spanwatch_host.forecast; assert not {'tensorflow', 'keras', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
