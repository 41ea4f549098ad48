import pytest
from hypothesis import given
from hypothesis import strategies as st

from alight.errors import UsageError
from alight.units import format_size, format_time, parse_memory, parse_time, slurm_time


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "90": 5400,
        "2:30": 150,
        "1:02:03": 3723,
        "1-12": 129600,
        "1-0:30": 88200,
        "2-01:00:05": 176405,
        "90m": 5400,
        " 1H 30 min ": 5400,
        "1.5 hours": 5400,
        "2d": 172800,
    }.items(),
)
def test_times(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "-5", "1:2:3:4", "6 months", "1,5h", "1.5", "5ms"])
def test_what_is_no_time(text):
    with pytest.raises(UsageError):
        parse_time(text)


@given(st.integers(0, 10**8))
def test_times_are_read_back(seconds):
    assert parse_time(format_time(seconds)) == seconds
    assert 0 <= parse_time(slurm_time(seconds)) - seconds < 60


@pytest.mark.parametrize(
    ("text", "shown"), {"512": "512 MB", "64g": "64 GB", "1.5 GiB": "1.5 GB", "0": "0 B"}.items()
)
def test_sizes(text, shown):
    assert format_size(parse_memory(text)) == shown
