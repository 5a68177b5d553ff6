"""The user's option comes first, then what the file states, then a whole word that the values agree with."""

import h5py
import numpy as np
import pandas as pd
import pytest
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

import spanwatch as sw
from spanwatch_edge.sources.columns import Columns
from spanwatch_host.evaluation.frequencies import read_frequencies
from spanwatch_host.recordings.contents import InspectionTableError
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import GRAVITY

COUNT = 300
TIMES = np.arange(COUNT) / 100
NOISE = np.random.default_rng(0).normal(0, 0.02, (4, COUNT)).round(5)
DECK = 1 + NOISE[0]
KINDS = ["csv", "frame", "parquet", "mat", "h5", "tdms"]
PLACES = [
    "consolidated_z", "temp_support_z", "max_span_z", "Peak_St_z", "min_span_z", "Maritime_pier",
    "Temple_St", "update_2", "mid", "grid_id_z", "status_beam_z", "Flagstaff", "separate", "offset_fs_z",
    "county_line", "Windsor", "Battersea", "Magog", "Stilton", "Vaccaro", "time_sq_z", "span_max", "lat",
]  # fmt: skip


def saved(folder, kind, columns):
    path = folder / f"a.{kind}"
    frame = pd.DataFrame(columns)
    if kind == "frame":
        return frame
    if kind == "csv":
        frame.to_csv(path, index=False)
    elif kind == "parquet":
        frame.to_parquet(path)
    elif kind == "mat":
        savemat(path, columns)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.update(columns)
    else:
        with TdmsWriter(path) as writer:
            writer.write_segment([ChannelObject("run", *column) for column in columns.items()])
    return path


def in_g(recording, channel):
    samples = np.concatenate([block.samples for block in recording.blocks()])
    return samples[:, recording.channels.index(channel)] / GRAVITY


def written(folder, lines):
    (path := folder / "a.csv").write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", ["", " (g)"])
@pytest.mark.parametrize("level", [0, 1])
def test_a_word_in_a_places_name_leaves_it_a_channel(tmp_path, kind, unit, level):
    columns = {"time": TIMES, f"deck{unit}": DECK}
    columns |= {f"{name}{unit}": level + NOISE[1] for name in PLACES}
    [recording] = sw.read(saved(tmp_path, kind, columns), unit="g")
    assert sorted(recording.channels) == sorted(["deck", *PLACES])
    assert recording.rate_hz == pytest.approx(100)
    np.testing.assert_allclose(in_g(recording, "temp_support_z"), level + NOISE[1])
    assert next(recording.blocks()).temperature_c is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name", ["runtime", "pier_time", "date", "temp", "status", "id", "rate", "fs", "count", "gyro"]
)
def test_a_chosen_column_is_a_channel_whatever_its_name(tmp_path, kind, name):
    source = saved(tmp_path, kind, {"deck": DECK, name: 3 + NOISE[1]})
    [recording] = sw.read(source, unit="g", rate_hz=100, channels=[name, "deck"])
    np.testing.assert_allclose(in_g(recording, name), 3 + NOISE[1])
    np.testing.assert_allclose(in_g(recording, "deck"), DECK)
    assert next(recording.blocks()).temperature_c is None


@pytest.mark.parametrize("kind", KINDS)
def test_words_that_the_values_agree_with_count_and_what_is_left_out_is_named(
    tmp_path, kind, caplog
):
    columns = {
        "unixTime": 1.75e9 + TIMES,
        "deck": DECK,
        "pier": NOISE[1],
        "air_temp": 9.8 + NOISE[2],
        "pier_peak": np.abs(NOISE[1]),
        "node_id": np.full(COUNT, 7.0),
        "windSpeed": 4 + NOISE[3],
    }
    recordings = sw.read(saved(tmp_path, kind, columns), unit="g")
    assert recordings[0].channels == ("deck", "pier")
    assert next(recordings[0].blocks()).temperature_c == pytest.approx(9.8, abs=0.01)
    for name in ("pier_peak", "node_id", "windSpeed"):
        assert name in caplog.text
        assert name in repr(recordings)


def test_a_variable_of_another_length_and_a_column_of_text_are_named(tmp_path):
    [alone] = sw.read(saved(tmp_path, "h5", {"deck": DECK}), unit="g", rate_hz=100)
    assert alone.other_columns == ()
    savemat(path := tmp_path / "b.mat", {"deck": DECK, "window": NOISE[1, :100], "fs": 100})
    assert sw.read(path, unit="g")[0].other_columns == (("window", "not used"),)
    for kind in ("csv", "frame"):
        source = saved(tmp_path, kind, {"time": TIMES, "z (g)": DECK, "weather": "dry"})
        assert dict(sw.read(source)[0].other_columns)["weather"] == "not used"


def test_a_channel_with_no_unit_beside_those_with_one_is_asked_about(tmp_path):
    columns = {"temp_support_z (g)": DECK, "consolidated_z": NOISE[1], "deck_z (g)": NOISE[2]}
    path = saved(tmp_path, "csv", columns)
    with pytest.raises(InputError, match="unit of consolidated_z"):
        sw.read(path, rate_hz=100)
    assert len(sw.read(path, rate_hz=100, unit="g")[0].channels) == 3


@pytest.mark.parametrize("kind", ["csv", "mat"])
def test_a_thermometer_that_vibrates_about_1_g_is_asked_about(tmp_path, kind):
    path = saved(tmp_path, kind, {"time": TIMES, "temp_support": DECK, "deck": NOISE[1]})
    with pytest.raises(InputError, match=r"temp_support .* vibrates"):
        sw.read(path, unit="g")


@pytest.mark.parametrize(
    ("notes", "given", "expected"),
    [
        ({"rate": 30, "sr": 8000}, None, 8000),
        ({"rate": 30, "sr": 8000}, 8000, 8000),
        ({"rate": 30}, None, 30),
        ({"rate": 30}, 8000, 8000),
        ({"fs": 2, "sample_rate": 200}, None, 200),
        ({"fs": 2, "dt": 0.01}, 100, 100),
    ],
)
def test_a_short_name_gives_the_rate_only_if_nothing_better_does(tmp_path, notes, given, expected):
    savemat(path := tmp_path / "a.mat", {**notes, "z": DECK})
    frame = pd.DataFrame({"z": DECK})
    frame.attrs = notes
    for source in (path, frame):
        [recording] = sw.read(source, unit="g", rate_hz=given)
        assert recording.rate_hz == expected
        np.testing.assert_allclose(in_g(recording, recording.channels[0]), DECK)


def test_two_short_names_that_disagree_about_the_rate_are_asked_about(tmp_path):
    savemat(path := tmp_path / "a.mat", {"fs": 2, "dt": 0.01, "z": DECK})
    with pytest.raises(InputError, match="Give `rate_hz`"):
        sw.read(path, unit="g")


@pytest.mark.parametrize("title", ["Rate: 30", "Update rate: 1 Hz", "Data rate: 9600"])
def test_a_given_rate_overrules_a_vague_rate_in_a_title(tmp_path, title):
    path = written(tmp_path, [f"# {title}", "z (g)", *map(str, DECK)])
    assert sw.read(path, rate_hz=100)[0].rate_hz == 100


@pytest.mark.parametrize(
    "extra",
    [
        np.full(COUNT, 7),
        np.zeros(COUNT),
        np.arange(COUNT) % 16,
        np.arange(COUNT) // 50,
        -np.arange(COUNT),
    ],
)
def test_with_no_header_a_column_that_counts_or_never_changes_is_no_channel(tmp_path, extra):
    np.savetxt(path := tmp_path / "a.csv", np.column_stack([extra, *NOISE[:3]]), "%g", ",")
    [recording] = sw.read(path, unit="g", rate_hz=100)
    assert [name for name, _ in recording.other_columns] == ["column 1"]
    np.testing.assert_allclose(in_g(recording, recording.channels[0]), NOISE[0])
    assert len(sw.read(path, unit="g", rate_hz=100, channels="a,b,c,d")[0].channels) == 4


def test_with_no_header_a_dead_axis_stays_a_channel(tmp_path):
    np.savetxt(path := tmp_path / "a.csv", np.column_stack([*NOISE[:2], 0 * DECK]), "%g", ",")
    assert len(sw.read(path, unit="g", rate_hz=100)[0].channels) == 3


def test_each_channel_of_a_long_table_with_no_header_has_a_name_of_its_own(tmp_path):
    lines = [
        f"{1750000000000 + 10 * row + late},{side},{NOISE[late, row]},{DECK[row]}"
        for row in range(COUNT)
        for side, late in (("north", 0), ("south", 3))
    ]
    [recording] = sw.read(written(tmp_path, lines), unit="g")
    assert recording.channels == ("north/ch1", "north/ch2", "south/ch1", "south/ch2")
    np.testing.assert_allclose(in_g(recording, "south/ch1")[:COUNT], NOISE[3])


def test_a_table_of_health_indices_is_one_of_inspections(tmp_path):
    rows = [f"{2000 + number % 9},B{number // 9},{90 - number % 9}" for number in range(90)]
    with pytest.raises(InspectionTableError):
        sw.read(written(tmp_path, ["Year of Data,Structure No,Health Index", *rows]))


def test_gravity_on_an_axis_belies_the_name_of_another_quantity(tmp_path):
    columns = {"time": TIMES, "deck_z": DECK, "wind_brace_z": 1 + NOISE[1], "gyro_z": NOISE[2]}
    [recording] = sw.read(saved(tmp_path, "csv", columns), unit="g")
    assert recording.channels == ("deck_z", "wind_brace_z")
    assert recording.others == ("gyro_z",)


def test_what_is_left_out_of_many_files_and_sensors_is_named_once(tmp_path, caplog):
    for number in range(6):
        columns = {"time": 1.75e9 + 60 * (number // 2) + TIMES, "z (g)": DECK, "remark": "dry"}
        pd.DataFrame(columns).to_csv(
            tmp_path / f"{'ns'[number % 2]}_{number // 2}.csv", index=False
        )
    assert [len(each.channels) for each in sw.read(tmp_path)] == [2, 2, 2]
    assert caplog.messages == ["Not read as channels: remark (not used)."]


def test_a_nodes_source_goes_by_whole_words_too():
    columns = Columns(4, 1.0, ["Windsor", "Stilton_z", "windSpeed", "strain2"])
    assert columns.names == ["Windsor", "Stilton_z"]


def test_a_bare_rate_is_not_taken_in_silence(tmp_path, caplog):
    savemat(path := tmp_path / "a.mat", {"rate": 29.5, "z": DECK})
    assert sw.read(path, unit="g")[0].rate_hz == 29.5
    assert "rate = 29.5 is taken for the sample rate" in caplog.text


def read_columns(folder, columns, kind="csv", **options):
    [recording] = sw.read(saved(folder, kind, columns), unit="g", **options)
    return recording


def test_words_that_a_logger_runs_together_are_whole_words(tmp_path):
    others = ["imugyrx", "magneticfieldx", "strainx", "batterylevel", "statuscode", "角速度x"]
    columns = {"timestampms": 5000 + 10 * np.arange(COUNT), "deck": DECK, "Windy_Gap": NOISE[1]}
    columns |= dict.fromkeys(others, 40 + NOISE[2])
    recording = read_columns(tmp_path, columns)
    assert recording.channels == ("deck", "Windy_Gap")
    assert recording.rate_hz == 100
    columns = {"time": TIMES, "xaccel": NOISE[1], "totalaccz": DECK, "supply": 3.3 + NOISE[2]}
    assert read_columns(tmp_path, columns).channels == ("xaccel", "totalaccz")


@pytest.mark.parametrize(
    ("name", "level", "celsius"),
    [
        ("imutemp", 21, 21),
        ("Lufttemp", 21, 21),
        ("温度", 21, 21),
        ("Temp_z", 21, 21),
        ("tempf", 68, 20),
        ("air_temp", 0, 0),
    ],
)
def test_a_loggers_thermometer_is_no_channel(tmp_path, name, level, celsius):
    columns = {"time": TIMES, "cpu_temp": 55.0, "deck": DECK, name: level + NOISE[1]}
    recording = read_columns(tmp_path, columns)
    assert recording.channels == ("deck",)
    assert next(recording.blocks()).temperature_c == pytest.approx(celsius, abs=0.01)


def test_a_word_that_ends_in_time_is_a_clock_if_it_never_falls(tmp_path):
    columns = {"pctime": (1.75e9 + np.arange(COUNT) // 50), "Maritime": DECK}
    recording = read_columns(tmp_path, columns)
    assert recording.channels == ("Maritime",)
    assert recording.start == 1.75e9


@pytest.mark.parametrize("name", ["dt", "loop_time"])
def test_a_step_of_10_ms_is_not_taken_for_gravity(tmp_path, name):
    columns = {"time": TIMES, "deck": DECK, name: 10 + NOISE[1]}
    assert read_columns(tmp_path, columns).channels == ("deck",)


@pytest.mark.parametrize("kind", ["csv", "h5"])
@pytest.mark.parametrize(
    "names",
    [
        ["acc (E)", "acc (N)", "acc (Z)"],
        ["pier (N)", "pier (S)", "tower"],
        ["deck (C)", "deck (L)", "deck (R)"],
        ["Lat", "Long", "Vert"],
        ["wind_brace_x", "wind_brace_y", "wind_brace_z"],
    ],
)
def test_no_axis_of_a_sensor_is_lost_to_its_name(tmp_path, kind, names):
    columns = dict(zip(names, [0.1 + NOISE[1], NOISE[2], DECK], strict=True))
    assert read_columns(tmp_path, columns, kind, rate_hz=100).channels == tuple(names)


def test_a_north_south_channel_is_no_fraction_of_a_second(tmp_path):
    columns = {"time_ms": 10 * np.arange(COUNT), "pier_NS": DECK, "pier_EW": NOISE[1]}
    recording = read_columns(tmp_path, columns)
    assert recording.rate_hz == 100
    np.testing.assert_allclose(in_g(recording, "pier_NS"), DECK)


def test_the_given_column_of_seconds_is_joined_with_its_fraction(tmp_path):
    rows = np.arange(COUNT)
    columns = {"sec": 1750000000 + rows // 100, "msec": rows % 100 * 10, "z": DECK}
    assert read_columns(tmp_path, columns, time_column="sec").rate_hz == pytest.approx(100)


def test_a_column_that_drifts_upwards_is_no_clock_beside_one(tmp_path):
    columns = {"creep": 20 + TIMES / 4, "time": TIMES, "z": DECK}
    assert read_columns(tmp_path, columns).rate_hz == pytest.approx(100)


def test_the_given_variable_of_times_counts_beside_a_rate(tmp_path):
    savemat(path := tmp_path / "a.mat", {"fs": 100, "clock": 1.75e9 + TIMES, "z": DECK})
    [recording] = sw.read(path, unit="g", time_column="clock", channels="z")
    assert recording.start == 1.75e9


def test_only_a_whole_word_in_a_files_name_shows_another_sensor(tmp_path):
    path = saved(tmp_path, "csv", {"time": TIMES, "x": NOISE[1], "y": NOISE[2], "z": DECK})
    path = path.rename(tmp_path / "gravity_dam.csv")
    assert len(sw.read(path, unit="g")[0].channels) == 3
    with pytest.raises(InputError, match="another kind of sensor"):
        sw.read(path.rename(tmp_path / "Gravity.csv"), unit="g")


def test_a_baud_rate_with_a_hyphen_is_no_sample_rate(tmp_path):
    path = written(tmp_path, ["# Baud-rate: 9600", "z (g)", *map(str, DECK)])
    with pytest.raises(InputError, match="does not say its sample rate"):
        sw.read(path)


def test_a_table_of_temperatures_is_read_by_its_own_headings(tmp_path, caplog):
    air = tmp_path / "air.csv"
    columns = {"clock": 1.75e9 + TIMES, "z": DECK}
    air.write_text("time,dew point (°C),air (°C)\n1750000000,4,12\n1750003600,4,12\n", "utf-8")
    recording = read_columns(tmp_path, columns, time_column="clock", temperature=air)
    assert next(recording.blocks()).temperature_c == 12
    assert "not dew point" in caplog.text
    air.write_text("time,humidity (%)\n1750000000,60\n1750003600,61\n")
    with pytest.raises(InputError, match="one named temperature"):
        read_columns(tmp_path, columns, temperature=air)


@pytest.mark.parametrize("names", [["extension_f1", "f2"], ["tension_rod (Hz)", "f2 (Hz)"]])
def test_a_mode_is_not_lost_to_a_word_in_its_name(tmp_path, names):
    path = saved(tmp_path, "csv", dict(zip(names, 4 + NOISE[:2], strict=True)))
    assert read_frequencies(path, None, ReadOptions()).frequencies_hz.shape == (COUNT, 2)


@pytest.mark.parametrize("kind", ["csv", "mat"])
@pytest.mark.parametrize(
    "names",
    [
        ["A1_z", "P1_z", "P2_z"],
        ["Girder_F", "Girder_G", "Girder_H"],
        ["inclined_cable", "Winding_Rd", "std_girder_z"],
        ["QS", "TS", "MS"],
    ],
)
def test_a_bridges_own_words_name_channels(tmp_path, kind, names):
    columns = dict(zip(names, [NOISE[1], NOISE[2], GRAVITY * DECK], strict=True))
    [recording] = sw.read(saved(tmp_path, kind, columns), unit="m/s2", rate_hz=100)
    assert recording.channels == tuple(names)
    np.testing.assert_allclose(in_g(recording, names[1]), NOISE[2] / GRAVITY)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("latency (ms)", 10 + np.arange(COUNT) % 5),
        ("exposure_time", np.full(COUNT, 5)),
        ("T_deck", (21 + NOISE[1]).round(2)),
        ("count", np.arange(COUNT) % 3 == 0),
        ("seq", np.arange(COUNT) // 10),
    ],
)
def test_a_column_that_cannot_time_the_samples_leaves_the_given_rate(tmp_path, name, values):
    recording = read_columns(tmp_path, {name: 1.0 * values, "deck": DECK}, rate_hz=100)
    assert recording.rate_hz == 100
    assert [use for _, use in recording.other_columns] == ["not used"]
    np.testing.assert_allclose(in_g(recording, "deck"), DECK)


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_times_are_refused(tmp_path, seed):
    columns = {"device_time": np.random.default_rng(seed).permutation(TIMES), "deck": DECK}
    with pytest.raises(InputError):
        in_g(read_columns(tmp_path, columns, rate_hz=100), "deck")


@pytest.mark.parametrize("beside", [{"time_vector": TIMES}, {"air_temp": 21 + NOISE[1]}])
def test_a_lone_variable_is_an_unnamed_channel_beside_a_time_or_a_temperature(tmp_path, beside):
    columns = {**beside, "data": DECK}
    assert read_columns(tmp_path, columns, "mat", rate_hz=100).channels == ("ch1",)
    for name in ("deck", "data"):
        recording = read_columns(tmp_path, columns, "mat", rate_hz=100, channels=name)
        np.testing.assert_allclose(in_g(recording, name), DECK)


def test_a_lone_variable_that_is_named_like_a_clock_is_read_if_it_vibrates(tmp_path):
    recording = read_columns(tmp_path, {"time_history": DECK}, "mat", rate_hz=100)
    np.testing.assert_allclose(in_g(recording, "time_history"), DECK)


def test_a_matrix_with_its_own_times_is_a_table_with_no_header(tmp_path):
    np.save(path := tmp_path / "a.npy", np.column_stack([TIMES, *NOISE[:3], np.full(COUNT, 7)]))
    [recording] = sw.read(path, unit="g")
    assert recording.other_columns == (("column 1", "time"), ("column 5", "not used"))


@pytest.mark.parametrize(
    ("title", "hz"), [("Rate: 31", 31), ("Rate: 32 Hz", 32), ("Data rate: 33", 33)]
)
def test_a_vague_rate_in_a_title_is_not_taken_in_silence(tmp_path, caplog, title, hz):
    assert sw.read(written(tmp_path, [f"# {title}", "z (g)", *map(str, DECK)]))[0].rate_hz == hz
    assert f"rate = {hz} is taken for the sample rate" in caplog.text


def test_a_thermometer_that_may_be_a_channel_is_not_taken_in_silence(tmp_path, caplog):
    columns = {"time": TIMES, "deck (g)": DECK, "temp_prop": 1 + NOISE[1]}
    assert read_columns(tmp_path, columns).channels == ("deck",)
    assert "temp_prop is taken for a temperature" in caplog.text


@pytest.mark.parametrize(("period", "first"), [(100, 0), (100, 1), (60, 0), (128, 0)])
def test_row_numbers_may_start_over_at_any_count_and_still_show_a_gap(tmp_path, period, first):
    numbers = np.delete(np.arange(COUNT + 3), [150, 151, 152]) % period + first
    recording = read_columns(tmp_path, {"deck": DECK, "seq": numbers}, rate_hz=100)
    assert [len(block.samples) for block in recording.blocks()] == [150, 150]


def test_with_no_header_a_whole_number_before_two_channels_is_an_id(tmp_path):
    np.savetxt(
        path := tmp_path / "a.csv", np.column_stack([0 * DECK + 1, NOISE[1], DECK]), "%g", ","
    )
    [recording] = sw.read(path, unit="g", rate_hz=100)
    assert [name for name, _ in recording.other_columns] == ["column 1"]


def test_a_thermometer_that_swings_about_zero_is_named(tmp_path, caplog):
    read_columns(tmp_path, {"deck": DECK, "temp2": NOISE[1]}, rate_hz=100)
    assert "temp2 is taken for a temperature" in caplog.text


@pytest.mark.parametrize("kind", ["mat", "h5"])
def test_a_variable_too_short_for_a_signal_is_named(tmp_path, kind):
    variables = {"deck": DECK, "pier": DECK[:50], "gains": np.ones(3)}
    path = tmp_path / f"a.{kind}"
    if kind == "mat":
        savemat(path, variables)
    else:
        with h5py.File(path, "w") as file:
            file.update(variables)
    [recording] = sw.read(path, unit="g", rate_hz=100)
    assert recording.other_columns == (("pier", "not used"),)


def test_given_channels_overrule_too_few_labels(tmp_path):
    savemat(path := tmp_path / "a.mat", {"data": NOISE[:3].T, "labels": ["a", "b"]})
    with pytest.raises(InputError, match="Name all 3 with `channels`"):
        sw.read(path, unit="g", rate_hz=100)
    [recording] = sw.read(path, unit="g", rate_hz=100, channels="x,y,z")
    np.testing.assert_allclose(in_g(recording, "z"), NOISE[2])
