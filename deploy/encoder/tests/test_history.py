from datetime import timedelta

import pytest
from conftest import GIB, START, row

from gpucast_encoder import EncoderError
from gpucast_encoder.history import model_text, read_attempts, split


def hourly(count: int) -> list[bytes]:
    return [row(hour, f"run {hour}") for hour in range(count)]


def test_the_model_reads_commands_only() -> None:
    script = "#!/bin/bash\r\n#SBATCH --mem=8G\r\n\r\n  # note\r\npython  a.py \\\r\n\t--bs 8 \ud800\r\n"
    assert model_text(script) == "python a.py --bs 8 ?"


def test_only_attempts_that_ran_their_course_are_labels() -> None:
    rows = [
        b"\xef\xbb\xbf" + row(0, "completed"),
        row(1, "no state", state=None),
        b"\r\n",
        row(2, "killed", state="OUT_OF_MEMORY"),
        row(3, "a step killed", step_out_of_memory=True),
        row(4, "running", end=None),
        row(5, "unmeasured", peak_mem_bytes=0),
        row(6, "# nothing to read"),
    ]
    assert [(a.text, a.peaks) for a in read_attempts(rows)] == [("completed", {"mem": 30}), ("no state", {"mem": 30})]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"job_id,submit\n", " is not JSON"),
        (b"\x1f\x8b\x08\xff", " is not JSON"),
        (b"[1]", ": it is not an object"),
        (row(0, "a", submit="01/02/2026"), ": submit is not an RFC 3339 time"),
        (row(0, "a", hours=-1), ": end is before submit"),
        (row(0, "a", peak_mem_bytes="4G"), ": peak_mem_bytes is not a whole number"),
        (row(0, "a", peak_vram_bytes=-1), ": a peak is negative"),
    ],
)
def test_a_bad_line_is_named(line: bytes, cause: str) -> None:
    with pytest.raises(EncoderError, match=f"^line 2{cause}.*gpucast convert"):
        read_attempts([row(0, "a"), line])


def test_the_blocks_follow_each_other_in_time() -> None:
    rows = [
        *hourly(39),
        row(1, "straddles the blocks", hours=35),
        row(2, "ends at the cut-off", hours=38),
        row(37, "run 0", peak_mem_bytes=64 * GIB),
        row(50, "later"),
    ]
    blocks = split(read_attempts(reversed(rows)), until=START + timedelta(hours=40))
    assert [(e.text, e.peaks) for e in blocks.fit] == [(f"run {hour}", {"mem": 30}) for hour in range(33)]
    assert [e.text for e in blocks.held] == [f"run {hour}" for hour in range(33, 39)]
    assert blocks.until == START + timedelta(hours=38.5, seconds=1)


def test_an_array_counts_once_by_its_median() -> None:
    array = [row(0, "array", peak_mem_bytes=gib * GIB) for gib in (1, 2, 64)]
    assert [e.peaks for e in split(read_attempts(array + hourly(30))).fit if e.text == "array"] == [{"mem": 31}]


def test_ram_labels_with_and_without_page_cache_are_not_pooled() -> None:
    cached = row(0, "cached", peak_mem_may_include_cache=True, peak_vram_bytes=GIB)
    blocks = split(read_attempts([cached, *hourly(30)]))
    assert [e.peaks for e in blocks.fit if e.text == "cached"] == [{"vram": 30}]
    assert blocks.notes == ["1 RAM label with page cache left out"]


def test_too_little_history_is_refused() -> None:
    with pytest.raises(EncoderError, match=r"needs 20 different scripts.* there are 19"):
        split(read_attempts(hourly(19)))
    with pytest.raises(EncoderError, match="too short to split in time: 0 scripts"):
        split(read_attempts(row(0, f"run {n}") for n in range(30)))
