"""A made-up history, and tiny models of the default's architecture and of an encoder's, with random weights."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

from gpucast_encoder import cli

START = datetime(2026, 3, 1, tzinfo=UTC)
GIB = 1 << 30
SIZES_GIB = {"small": 1, "medium": 4, "large": 16}


def row(hour: float, script: str, hours: float = 0.5, **fields: object) -> bytes:
    """Returns a line of a job file."""
    submit = START + timedelta(hours=hour)
    job = {"job_id": str(hour), "submit": submit.isoformat(), "end": (submit + timedelta(hours=hours)).isoformat()}
    return json.dumps(job | {"state": "COMPLETED", "peak_mem_bytes": GIB, "script": script} | fields).encode() + b"\n"


def history(jobs: int) -> list[bytes]:
    """A job an hour. VRAM follows --size, and is missing for some; RAM is always 1 GiB."""
    rng, rows = random.Random(1), []
    for hour in range(jobs):
        size = rng.choice(list(SIZES_GIB))
        vram = SIZES_GIB[size] * GIB if hour % 5 else None
        rows.append(row(hour, f"#!/bin/sh\ntrain --size {size} --seed {hour}\n", peak_vram_bytes=vram))
    return rows


def _pretrained(folder: Path, kind: str) -> str:
    tokenizer, by_byte = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers.ByteLevel
    tokenizer.pre_tokenizer = by_byte(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=by_byte.alphabet(), show_progress=False)
    tokenizer.train_from_iterator((f"train --size {size} --seed" for size in SIZES_GIB), trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=64,
    )
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session", params=["qwen2", "bert"])
def base_model(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> str:
    return _pretrained(tmp_path_factory.mktemp(request.param), request.param)


def train(base_model: str, folder: Path, rows: list[bytes], epochs: int = 5, learning_rate: float = 0.005) -> Path:
    """Trains on what ended in the first 100 hours."""
    (folder / "jobs.jsonl").write_bytes(b"".join(rows))
    options = ["--model", base_model, "--until", "2026-03-05T04:00", "--epochs", str(epochs)]
    options += ["--learning-rate", str(learning_rate)]
    cli.main(["train", str(folder / "jobs.jsonl"), "--out", str(folder / "model"), "--device", "cpu", *options])
    return folder / "model"


@pytest.fixture(scope="session")
def trained(base_model: str, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return train(base_model, tmp_path_factory.mktemp("trained"), history(100))
