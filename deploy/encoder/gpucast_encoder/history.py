"""Turns the job file that `gpucast convert` writes into examples, split in time."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from gpucast_encoder import EncoderError

RESOURCES = ("mem", "vram")
# The share of the scripts, the latest, that chooses the epoch and is not fitted.
HELD_SHARE = 0.15
MIN_SCRIPTS = 20
CONVERT_HINT = "'gpucast convert FILE' writes a job file from any input"


@dataclass(frozen=True)
class Attempt:
    """A run that went its full course. Its peaks are log2 of bytes, by resource."""

    text: str
    submit: datetime
    end: datetime
    peaks: dict[str, float]
    may_include_cache: bool


@dataclass(frozen=True)
class Example:
    """A script and the median of its peaks, so that a large array counts once."""

    text: str
    peaks: dict[str, float]


@dataclass(frozen=True)
class Split:
    """Everything in it ended before `until`, and `fit` ended before any of `held` was submitted."""

    fit: list[Example]
    held: list[Example]
    until: datetime
    notes: list[str]


def model_text(script: str) -> str:
    """Returns what the model reads: the script less its comment lines and spare white space.

    That drops the #SBATCH lines too. gpucast knows the request already, and once users follow its
    advice a model that read --mem would be learning from its own output.
    """
    lines = (" ".join(line.split()) for line in script.splitlines())
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    # JSON can spell half of a surrogate pair, which tokenizers refuse.
    return text.replace(" \\\n", " ").encode(errors="replace").decode()


def parse_time(text: str) -> datetime:
    """Reads an ISO 8601 date or time, in UTC unless it names an offset."""
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def read_attempts(lines: Iterable[bytes]) -> list[Attempt]:
    """Returns the attempts that have a script and a label. Like gpucast, it takes none from one that was cut short."""
    attempts = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip() and (attempt := _attempt(json.loads(line))):
                attempts.append(attempt)
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise EncoderError(f"line {number} is not JSON; {CONVERT_HINT}") from None
        except ValueError as error:
            raise EncoderError(f"line {number}: {error}; {CONVERT_HINT}") from None
    return attempts


def _attempt(row: object) -> Attempt | None:
    if not isinstance(row, dict) or "job_id" not in row:
        raise ValueError("it is not an object with a job_id")
    submit, end = _time(row, "submit") or _time(row, "start"), _time(row, "end")
    if submit and end and end < submit:
        raise ValueError("end is before submit")
    text = model_text(_field(row, "script", str) or "")
    sizes = {resource: _field(row, f"peak_{resource}_bytes", int) for resource in RESOURCES}
    if any(size and not 0 < size < 2**63 for size in sizes.values()):
        raise ValueError("a peak is negative or too large")
    peaks = {resource: math.log2(size) for resource, size in sizes.items() if size}
    state = _field(row, "state", str) or "COMPLETED"
    if not (text and peaks and submit and end) or state != "COMPLETED" or _field(row, "step_out_of_memory", bool):
        return None
    return Attempt(text, submit, end, peaks, bool(_field(row, "peak_mem_may_include_cache", bool)))


def _field(row: dict[str, Any], name: str, kind: type) -> Any:  # noqa: ANN401
    value = row.get(name)
    if value is not None and type(value) is not kind:
        wanted = {str: "text", int: "a whole number", bool: "true or false"}[kind]
        raise ValueError(f"{name} is not {wanted}")
    return value


def _time(row: dict[str, Any], name: str) -> datetime | None:
    text = _field(row, name, str)
    try:
        return parse_time(text) if text else None
    except (ValueError, OverflowError):
        raise ValueError(f"{name} is not an RFC 3339 time") from None


def split(attempts: list[Attempt], until: datetime | None = None) -> Split:
    """Splits the attempts that ended before `until`, by default all.

    The held block has only scripts that are new in it, since those are what gpucast asks about.
    Attempts that straddle its start are in neither block.
    """
    attempts = sorted((a for a in attempts if until is None or a.end < until), key=lambda a: a.submit)
    attempts, notes = _one_kind_of_ram(attempts)
    first_seen = sorted({a.text: a.submit for a in reversed(attempts)}.values())
    if len(first_seen) < MIN_SCRIPTS:
        raise EncoderError(
            f"training needs {MIN_SCRIPTS} different scripts that completed with a measured peak"
            f"{' before --until' if until else ''}, and there are {len(first_seen)}"
        )
    boundary = first_seen[int(len(first_seen) * (1 - HELD_SHARE))]
    fit = _examples(a for a in attempts if a.end < boundary)
    if len(fit) < MIN_SCRIPTS // 2:
        raise EncoderError(
            f"the history is too short to split in time: {len(fit)} scripts had ended "
            f"when the latest {HELD_SHARE:.0%} began to be submitted"
        )
    known = {example.text for example in fit}
    held = _examples(a for a in attempts if a.submit >= boundary and a.text not in known)
    latest = max(a.end for a in attempts) + timedelta(seconds=1)
    return Split(fit, held, min(until or latest, latest), notes)


def _one_kind_of_ram(attempts: list[Attempt]) -> tuple[list[Attempt], list[str]]:
    """Keeps the RAM labels of the more common kind: with page cache, or without."""
    kinds = [a.may_include_cache for a in attempts if "mem" in a.peaks]
    with_cache = 2 * sum(kinds) > len(kinds)
    notes = ["the RAM labels may include page cache, and so will the predictions"] if with_cache else []
    if others := kinds.count(not with_cache):
        kind = "without" if with_cache else "with"
        notes.append(f"{others} RAM label{'s' * (others > 1)} {kind} page cache left out")
    kept = (
        a if a.may_include_cache == with_cache else replace(a, peaks={r: p for r, p in a.peaks.items() if r != "mem"})
        for a in attempts
    )
    return [a for a in kept if a.peaks], notes


def _examples(attempts: Iterable[Attempt]) -> list[Example]:
    peaks: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        for resource, peak in attempt.peaks.items():
            peaks[attempt.text][resource].append(peak)
    return [Example(text, {r: statistics.median(p) for r, p in by.items()}) for text, by in peaks.items()]
