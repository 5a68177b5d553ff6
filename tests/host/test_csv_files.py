"""The one CSV writer, read back with the standard library."""

import csv
import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spanwatch_host.reporting import csv_files
from spanwatch_host.reporting.columns import FIELDS
from spanwatch_shared.detector.reports import Report

TEXTS = ["=1+1", " @x", 'a "b", c', "two\nlines", "null,nan", "Zoë"]
SAFE = ["'=1+1", "' @x", *TEXTS[2:]]
RECORDS = [{"=name": text, "value": -1.5} for text in TEXTS]
WRITERS = {
    "rows": lambda path: csv_files.write_rows(path, [RECORDS[0], *map(dict.values, RECORDS)]),
    "records": lambda path: csv_files.write_records(path, RECORDS),
    "frames": lambda path: csv_files.write_frames(path, [pd.DataFrame(RECORDS)]),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_text_stays_text_and_a_negative_number_stays_a_number(tmp_path, writer):
    WRITERS[writer](tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [["'=name", "value"], *([text, "-1.5"] for text in SAFE)]


def test_a_channels_name_stays_text_above_its_samples():
    assert csv_files.arrow_csv(pa.table({"-z": [-1.5]}), with_header=True) == b'"\'-z"\n-1.5\n'


def test_what_was_not_measured_is_blank():
    values = np.array([-1.23456, np.nan])
    columns = [csv_files.significant(values, 3), csv_files.utc_seconds(values + 61), [None, True]]
    assert csv_files.columns_csv(columns) == "-1.23,1970-01-01T00:01:00Z,\r\n,,True\r\n"


def test_every_listed_field_is_one_of_a_report():
    assert {field.name for field in FIELDS} <= {field.name for field in dataclasses.fields(Report)}
