"""The main job through the installed command."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from signal import SIG_DFL, SIGINT, SIGKILL
from signal import signal as set_handler

import numpy as np
import pytest
from scipy.io import savemat

from spanwatch_host.cli.output import print_table
from tests.commands import SPANWATCH, spanwatch
from tests.models import signal, small_bundle
from tests.services import find_program

IN_SI = ("--rate", 100, "--unit", "m/s2")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "m.swm").write_bytes(small_bundle().encoded)
    np.save(folder / "healthy.npy", signal(10))
    np.save(folder / "damaged.npy", signal(10, damage=0.3))
    return folder


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_main_job_works_and_opens_no_connection(tmp_path):
    find_program("strace", "strace")
    environment = {
        key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"
    } | {"HOME": str(tmp_path / "home")}

    def run(words):
        trace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect,sendto,sendmsg,sendmmsg",
            "-o",
            "trace",
        ]
        done = subprocess.run(
            [*trace, SPANWATCH, *words.split()],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "AF_INET" not in (tmp_path / "trace").read_text()
        return json.loads(done.stdout) if "--json" in words else None

    run("simulate --out base.csv --minutes 60")
    run("simulate --out healthy.csv --minutes 12 --seed 1")
    run("simulate --out damaged.csv --minutes 12 --seed 2 --damage 0.3")
    built = run("build base.csv --out m.swm --json")
    assert built["parameters"] <= built["base_parameters"] / 10
    assert (built["tflite_weights"], built["provisional"]) == ("int8", True) and built[
        "tflite_bytes"
    ] < built["onnx_bytes"]
    smaller = run(
        "prune m.swm base.csv --out s.swm --layer decoder --proportion 0.7 --fine-tune 5 --generations 50 --json"
    )
    assert smaller["widths"][3] <= 0.7 * built["widths"][3]
    run("export s.swm --out s.onnx")
    assert (tmp_path / "s.onnx").stat().st_size == smaller["onnx_bytes"]
    assert (
        run("score s.swm damaged.csv --out scores.csv --engine onnxruntime --json")["states"][
            "alarm"
        ]
        == 4
    )
    figures = run(
        "evaluate m.swm --healthy healthy.csv --damaged damaged.csv --report r.html --json"
    )
    assert (figures["auc"], figures["alarm_delay_s"], figures["false_alarms_per_day"]) == (
        1,
        540,
        0,
    )
    assert (tmp_path / "r.html").read_text().count('class="plotly-graph-div"') == 5
    assert not list((tmp_path / "home").rglob("*onnx*"))


def test_score_starts_afresh_at_each_file_and_keeps_names_as_text(folder):
    shutil.copy(folder / "healthy.npy", folder / "=cmd.npy")
    spanwatch("score", "m.swm", "damaged.npy", "=cmd.npy", "--out", "s.csv", *IN_SI, cwd=folder)
    rows = rows_of(folder / "s.csv")
    assert list(rows[0])[:4] == ["file", "end_s", "score", "state"]
    assert [row["end_s"] for row in rows] == [str(60 * minute) for minute in range(1, 11)] * 2
    assert [(row["file"], row["state"], row["score"] == "") for row in rows[9:11]] == [
        ("damaged.npy", "alarm", False),
        ("'=cmd.npy", "warming_up", True),
    ]


def test_channels_with_other_names_are_mapped_in_the_order_given(folder):
    np.savetxt(
        folder / "named.csv", signal(10)[:, ::-1], delimiter=",", header="c,b,a", comments=""
    )
    assert (
        "--channels"
        in spanwatch(
            "score", "m.swm", "named.csv", "--out", "n.csv", *IN_SI, cwd=folder, expect=2
        ).stderr
    )
    spanwatch(
        "score", "m.swm", "named.csv", "--out", "n.csv", "--channels", "a,b,c", *IN_SI, cwd=folder
    )
    assert rows_of(folder / "n.csv")[-1]["state"] == "healthy"


@pytest.mark.parametrize(
    "words, message",
    [
        ("score m.swm healthy.npy --out x.csv --unit g", "--rate"),
        ("score m.swm absent.npy --out x.csv", "no file absent.npy"),
        ("score healthy.npy healthy.npy --out x.csv", "not a whole spanwatch bundle"),
        ("score m.swm healthy.npy --out healthy.npy --rate 100 --unit g", "would be lost"),
        ("forecast predict a.swf a.csv --until 2040 --out x.csv --report x.csv", "its own file"),
        ("score . m.swm --out x.csv", "The model comes before"),
        (
            "evaluate m.swm --healthy healthy.npy damaged.npy --damaged damaged.npy",
            "quotes round a glob",
        ),
        ("score m.swm healthy.npy --out x.csv --rate 2000 --unit g", "nothing to score"),
        ("build healthy.npy --out x.swm --rate 100 --unit g", "too short"),
        ("build healthy.npy --out x.swm --size 7", "--size"),
        ("export m.swm --out x.pt", ".tflite or .onnx or .keras"),
        (
            "evaluate m.swm --healthy healthy.npy --damaged healthy.npy --rate 100 --unit g",
            "both healthy and damaged",
        ),
    ],
)
def test_bad_input_exits_2_with_a_message_and_writes_nothing(folder, words, message):
    assert message in spanwatch(*words.split(), cwd=folder, expect=2).stderr
    assert not list(folder.glob("*x.*"))


@pytest.mark.parametrize(
    "words",
    [
        "score m.swm healthy.npy --rate 100 --unit g --out",
        "simulate --minutes 1 --out",
        "frequencies a.csv --healthy a.csv --out",
        "forecast simulate --out",
        "forecast fit a.csv --out",
        "forecast predict a.swf a.csv --until 2040 --out",
        "forecast predict a.swf a.csv --until 2040 --out a.csv --report",
        "forecast compare a.csv --report",
        "front m.swm healthy.npy --rate 100 --unit g --out",
        "report B-12 --site site --out",
        "backup --site site --out",
    ],
)
def test_a_file_of_the_users_own_is_not_taken_for_an_old_output(folder, words):
    (folder / "mine.csv").write_text(mine := "time,z\n0,0.1\n0.01,0.2\n")
    assert "did not write" in spanwatch(*words.split(), "mine.csv", cwd=folder, expect=2).stderr
    assert (folder / "mine.csv").read_text() == mine


@pytest.mark.parametrize(
    "words",
    [
        "score m.swm healthy.npy --rate 100 --unit g --out again.csv",
        "simulate --minutes 1 --out twice.csv",
        "simulate --minutes 1 --channels 6 --start 2026-01-01 --out dated.csv",
        "simulate --minutes 1 --out twice.npy",
        "forecast simulate --bridges 20 --out inventory.csv",
    ],
)
def test_a_command_replaces_its_own_output(folder, words):
    spanwatch(*words.split(), cwd=folder)
    first = (folder / words.split()[-1]).stat().st_ino
    spanwatch(*words.split(), cwd=folder)
    assert (folder / words.split()[-1]).stat().st_ino != first


def test_the_demo_leaves_a_folder_of_the_users_own_alone(folder):
    assert "--folder" in spanwatch("demo", "--folder", folder, expect=2).stderr


def test_evaluate_says_when_the_build_saw_a_recording_or_the_sets_are_swapped(folder):
    np.save(folder / "seen.npy", signal(90, seed=100))

    def said(healthy, damaged):
        return spanwatch(
            "evaluate", "m.swm", "--healthy", healthy, "--damaged", damaged, *IN_SI, cwd=folder
        ).stdout

    assert "built from seen.npy" in said("seen.npy", "damaged.npy")
    assert not re.search("Flattered|Backwards", said("healthy.npy", "damaged.npy"))
    assert "swapped" in said("damaged.npy", "healthy.npy")


def test_a_table_cuts_no_cell_and_passes_on_no_escape(capsys):
    print_table(["id", "message"], [["x" * 500, "\x1b[2J"], [None, 3]])
    assert capsys.readouterr().out.splitlines() == [
        f"{'id':502}message",
        "x" * 500 + "   [2J",
        " " * 502 + "3",
    ]


def test_a_table_too_wide_for_the_terminal_goes_on_below(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["id", "one", "two", "why"], [["a", "1" * 20, "2" * 20, "word " * 9 + "end"]])
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line.startswith("id")] == ["id  one", "id  two", "id  why"]
    assert max(map(len, lines)) <= 40 and lines[-1] == "    word word end"


@pytest.mark.parametrize("interruption", [SIGINT, SIGKILL])
def test_an_interrupted_command_leaves_the_previous_output_whole(tmp_path, interruption):
    (tmp_path / "out.csv").write_text("previous")
    with subprocess.Popen(
        [SPANWATCH, "simulate", "--out", "out.csv", "--minutes", "2000"],
        cwd=tmp_path,
        # Tests run as a background job ignore SIGINT, and so would their child.
        preexec_fn=lambda: set_handler(SIGINT, SIG_DFL),
    ) as process:
        while (
            process.poll() is None
            and sum(path.stat().st_size for path in tmp_path.iterdir()) < 10_000
        ):
            time.sleep(0.01)
        process.send_signal(interruption)
    assert process.returncode and (tmp_path / "out.csv").read_text() == "previous"


def run_without(modules, *words, cwd):
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); from spanwatch_host.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, words)], cwd=cwd, capture_output=True, text=True
    )


def test_help_and_score_load_no_heavy_library(folder):
    heavy = ["tensorflow", "keras", "pandas", "scipy", "sklearn", "pymoo", "fastapi", "plotly"]
    assert run_without(heavy, "--help", cwd=folder).returncode == 0
    assert (
        run_without(
            heavy, "score", "m.swm", "healthy.npy", "--out", "s.csv", *IN_SI, cwd=folder
        ).returncode
        == 0
    )


def test_a_bundles_own_file_is_exported_without_the_converters(folder):
    converters = ["tensorflow", "keras", "flatbuffers", "ai_edge_litert", "tflite_micro"]
    done = run_without(converters, "export", "m.swm", "--out", "own.tflite", cwd=folder)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module, extra", [("keras", "host"), ("typer", "hub")])
def test_a_missing_extra_is_named(folder, module, extra):
    done = run_without([module], "export", "m.swm", "--out", "m.keras", cwd=folder)
    assert done.returncode == 2 and f'".[{extra}]"' in done.stderr


def test_a_warning_names_the_commands_own_flag(tmp_path):
    savemat(path := tmp_path / "a.mat", {"rate": 50, "z": np.sin(np.arange(500.0))})
    warning = spanwatch("inspect", path, "--unit", "g").stderr
    assert warning.startswith("Warning: ")
    assert "Give --rate" in warning
