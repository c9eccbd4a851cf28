"""Dates, zones, and rows that are out of order or share a stamp."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from plantwatch_agent.errors import UserError
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.read import parse_time


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def series(start, seconds, count):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [first + timedelta(seconds=seconds * row) for row in range(count)]


def lines(times, form="%Y-%m-%d %H:%M:%S"):
    return ["time,a", *(f"{time:{form}},{row}.5" for row, time in enumerate(times))]


def assert_in_order(table, times):
    assert table.times.tolist() == [time.timestamp() for time in times]
    assert table["a"] == [row + 0.5 for row in range(len(times))]


@pytest.mark.parametrize(("form", "order"), [("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy")])
class TestDayAndMonth:
    def test_one_day_is_never_guessed(self, read, form, order):
        times = series("2024-02-01 08:00", 60, 30)
        with pytest.raises(UserError, match=f"2024-02-01 .--date-order {order}"):
            read(lines(times, form + " %H:%M"))
        assert_in_order(read(lines(times, form + " %H:%M"), date_order=order), times)

    def test_days_in_a_row_could_be_months(self, read, form, order):
        with pytest.raises(UserError, match="--date-order"):
            read(lines(series("2024-02-01", 86400, 5), form))

    def test_spacing_tells_them_apart(self, read, form, order):
        times = series("2024-02-01 22:00", 600, 30)
        assert_in_order(read(lines(times, form + " %H:%M")), times)

    def test_order_tells_them_apart(self, read, form, order):
        times = [series(day, 0, 1)[0] for day in ("2024-01-05", "2024-01-12", "2024-02-02")]
        assert_in_order(read(lines(times, form)), times)

    def test_a_day_past_twelve_on_the_last_row_tells_them_apart(self, read, form, order):
        times = series("2024-02-01", 3600, 12 * 24 + 1)
        assert_in_order(read(lines(times, form + " %H:%M")), times)

    def test_a_serial_column_tells_them_apart(self, read, form, order):
        times = series("2024-02-01 08:00", 60, 9)
        rows = [
            f"{t:{form} %H:%M},{row}.5,{(t.timestamp() / 86400 + 25569) * 1e6:.2f}"
            for row, t in enumerate(times)
        ]
        assert_in_order(read(["time,a,Time_ms", *rows]), times)

    def test_a_wrong_option_is_refused(self, read, form, order):
        other = "mdy" if order == "dmy" else "dmy"
        with pytest.raises(UserError, match="data row 2 is not"):
            read(lines(series("2024-02-12", 86400, 3), form), date_order=other)


def test_dates_in_two_orders_are_refused(read):
    with pytest.raises(UserError, match="one order"):
        read(["time,a", "13/02/2024 8:00,1", "14/02/2024 8:00,2", "02/15/2024 8:00,3"])


def test_a_year_of_two_digits_may_come_first(read):
    with pytest.raises(UserError, match="--date-order ymd"):
        read(lines(series("2024-03-14 08:00", 60, 5), "%y-%m-%d %H:%M"))
    times = series("2024-03-14 23:00", 600, 12)
    assert_in_order(read(lines(times, "%y/%m/%d %H:%M")), times)


AUTUMNS = [("Europe/Berlin", "2024-10-26 22:00"), ("America/Chicago", "2024-11-03 03:00")]


@pytest.mark.parametrize(("zone", "start"), AUTUMNS)
@pytest.mark.parametrize("seconds", [20, 420, 1800, 3600])
@pytest.mark.parametrize("arranged", ["logged", "newest first", "sorted", "no seconds"])
def test_the_repeated_hour_needs_a_zone_and_then_keeps_both_passes(
    read, zone, start, seconds, arranged
):
    if (arranged, seconds) == ("sorted", 420):
        seconds = 300  # sorting loses which pass a row is from, unless the passes share stamps
    times = series(start, seconds, 8 * 3600 // seconds)
    form = "%Y-%m-%d %H:%M" + ("" if arranged == "no seconds" else ":%S")
    head, *rows = lines([time.astimezone(ZoneInfo(zone)) for time in times], form)
    if arranged == "sorted":
        rows.sort(key=lambda row: row.split(",")[0])
    content = [head, *(rows[::-1] if arranged == "newest first" else rows)]
    assert_in_order(read(content, timezone=zone), times)
    with pytest.raises(UserError, match=r"comes twice.*--timezone"):
        read(content)


@pytest.mark.parametrize("by_tag", [False, True])
def test_the_repeated_hour_in_a_long_file(read, by_tag):
    times = series("2024-10-26 23:00", 600, 24)
    local = [time.astimezone(ZoneInfo("Europe/Berlin")).replace(tzinfo=None) for time in times]
    rows = [f"{tag},{time},{row}.5" for row, time in enumerate(local) for tag in "ab"]
    content = ["tag,time,value", *sorted(rows, key=lambda row: row[0] if by_tag else "")]
    table = read(content, timezone="Europe/Berlin")
    assert_in_order(table, times)
    assert table["b"] == table["a"]
    with pytest.raises(UserError, match="comes twice"):
        read(content)


def test_offsets_need_no_zone(read):
    times = series("2024-10-26 23:00", 600, 24)
    local = [time.astimezone(ZoneInfo("Europe/Berlin")) for time in times]
    for form in ("%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M %Z"):
        assert_in_order(read(lines(local, form), timezone="Asia/Tokyo"), times)


def test_a_time_that_the_clocks_skipped_shows_the_zone_to_be_wrong(read):
    content = lines(series("2024-03-31 01:00", 1800, 6))
    with pytest.raises(UserError, match="02:00:00 never was"):
        read(content, timezone="Europe/Berlin")
    for zone in ("UTC+01:00", "Etc/GMT-1"):
        assert read(content, timezone=zone).times[0] == at("2024-03-31 00:00")


def test_an_abbreviation_of_several_zones_needs_the_zone(read):
    content = lines(series("2024-01-14 08:00", 60, 3), "%Y-%m-%d %H:%M CST")
    with pytest.raises(UserError, match="CST"):
        read(content)
    assert read(content, timezone="Asia/Shanghai").times[0] == at("2024-01-14 00:00")


@pytest.mark.parametrize(
    ("seconds", "form"), [(10, "%d/%m/%Y %H:%M"), (0.25, "%Y-%m-%d %H:%M:%S"), (3600, "%Y-%m-%d")]
)
@pytest.mark.parametrize("backwards", [False, True])
def test_rows_are_spread_over_a_coarse_stamp(read, seconds, form, backwards):
    times = series("2024-03-14", seconds, 101)[3:]
    head, *rows = lines(times, form)
    table = read([head, *(rows[::-1] if backwards else rows)])
    assert_in_order(table, times)
    assert "spread" in table.notes


def test_spreading_keeps_rows_that_happen_to_be_equal(read):
    times = series("2024-03-14 08:00", 20, 30)
    table = read(["time,a", *(f"{t:%Y-%m-%d %H:%M},{row // 2}" for row, t in enumerate(times))])
    assert table["a"] == [row // 2 for row in range(30)]


def test_each_tag_is_spread_at_its_own_rate(read):
    times = series("2024-03-14 08:00", 10, 36)
    rows = [
        f"{time:%Y-%m-%d %H:%M},{tag},{row}.5"
        for row, time in enumerate(times)
        for tag in ("ab" if row % 3 == 0 else "a")
    ]
    table = read(["time,tag,value", *rows])
    assert_in_order(table, times)
    assert table["b"][:4] == [0.5, "absent", "absent", 3.5]


def test_copies_of_rows_are_merged_and_not_spread(read):
    times = series("2024-03-14 08:00", 60, 30)
    head, *rows = lines(times)
    assert_in_order(read([head, *sorted(rows * 2)]), times)


def test_parts_of_a_row_are_joined(read):
    rows = [f"2024-03-14 08:0{n},{cells}" for n in range(4) for cells in (f"{n},", f",{n + 5}")]
    assert read(["time,a,b", *rows]).values.tolist() == [[n, n + 5] for n in range(4)]


def test_a_lone_correction_replaces_its_row(read):
    table = read([*lines(series("2024-03-14 08:00", 60, 30)), "2024-03-14 08:02:00,99"])
    assert table["a"][:4] == [0.5, 1.5, 99, 3.5]
    assert "later row was kept at 1 repeated time" in table.notes


def test_two_runs_with_the_same_times_are_refused(read):
    times = series("2024-03-14 08:00", 60, 30)
    with pytest.raises(UserError, match="repeat a time"):
        read(lines(times * 2))
    assert len(read(lines(times * 2), time_column="none").values) == 60


@pytest.mark.parametrize("hours", [8, 18, 72])
def test_a_twelve_hour_clock_with_no_am_or_pm_is_not_sorted_into_nonsense(read, hours):
    with pytest.raises(UserError, match="AM and PM"):
        read(lines(series("2024-03-14 08:00", 600, 6 * hours), "%Y-%m-%d %I:%M:%S"))


def test_mornings_out_of_order_are_no_twelve_hour_clock(read):
    first, second = (series(f"2024-03-{day} 08:00", 600, 30) for day in (13, 14))
    table = read(lines(second + first, "%Y-%m-%d %H:%M:%S"))
    assert table.times.tolist() == [time.timestamp() for time in first + second]


def test_clocks_with_no_date_run_on_past_midnight(read):
    table = read(lines(series("2024-03-14 23:58", 60, 5), "%H:%M:%S"))
    assert np.diff(table.times).tolist() == [60] * 4
    assert table["a"] == [0.5, 1.5, 2.5, 3.5, 4.5]


def test_a_column_of_milliseconds_belongs_to_the_time(read):
    table = read(["Date,Time,Millitm,a", "2024-03-14,08:00:00,50,1", "2024-03-14,08:00:00,750,2"])
    assert table.names == ("a",)
    assert table.times - at("2024-03-14 08:00") == pytest.approx([0.05, 0.75], abs=1e-6)


def test_a_lab_file_goes_by_when_the_sample_was_taken(read):
    content = [
        "result time,sample time,analyst,fat",
        *(f"2024-03-1{n} 12:00,2024-03-1{n} 0{n}:00,{'AB'[n % 2]},{n}.5" for n in range(6)),
    ]
    table = read(content)
    assert (table.names, table.times[0]) == (("fat",), at("2024-03-10 00:00"))
    assert read(content, time_column="result time").times[0] == at("2024-03-10 12:00")


def test_rows_with_no_time_are_few_or_refused(read):
    head, *rows = lines(series("2024-03-14 08:00", 60, 40))
    assert "Left out 1 row" in read([head, *rows[:9], "2024-02-31 08:00,1", *rows[9:]]).notes
    with pytest.raises(UserError, match="no time that can be read"):
        read([head, *rows, *["soon,1"] * 20])
    with pytest.raises(UserError, match="--time-column none"):
        read([head, "week 1,1", "week 2,2"])
    with pytest.raises(UserError, match="rounded"):
        read([head, "1.7104E+12,1", "1.7104E+12,2"])


def test_a_typed_time_is_read_as_a_cell_is():
    options = ReadOptions(timezone="Europe/Berlin", date_order="dmy")
    assert parse_time("01/02/2024 09:00", options) == at("2024-02-01 08:00")
    assert parse_time("2024-02-01T09:00Z", options) == at("2024-02-01 09:00")
    assert parse_time("2024-02-01") == parse_time("1706745600") == at("2024-02-01")
    for text in ("01/02/2024", "08:00", "12", "soon", ""):
        with pytest.raises(UserError):
            parse_time(text)
