import shutil
from pathlib import Path

import pytest
import safetensors.torch
from conftest import GIB, SIZES_GIB, history, row, train

from gpucast_encoder import EncoderError, cli, model
from gpucast_encoder import train as training


def test_the_head_learns_the_setting_that_matters(trained: Path) -> None:
    readings = model.load(str(trained), 1, "cpu").read([f"train --size {size} --seed 42" for size in SIZES_GIB])
    for reading, gib in zip(readings, SIZES_GIB.values(), strict=True):
        assert 0.9 < reading.peak_bytes["mem"] / GIB < 1.1
        assert 0.6 < reading.peak_bytes["vram"] / (gib * GIB) < 1.6


def test_a_real_model_learns_it_too(tmp_path: Path) -> None:
    folder = train("sentence-transformers/all-MiniLM-L6-v2", tmp_path, history(40), epochs=3, learning_rate=0.001)
    readings = model.load(str(folder), 1, "cpu").read([f"train --size {size} --seed 42" for size in SIZES_GIB])
    small, medium, large = (reading.peak_bytes["vram"] for reading in readings)
    assert 4 * small < 2 * medium < large


def test_lora_is_trained_too(trained: Path) -> None:
    weights = safetensors.torch.load_file(trained / model.WEIGHTS_FILE)
    assert any(w.abs().max() > 0 for name, w in weights.items() if "lora_B" in name)


def test_jobs_from_the_cut_off_on_change_no_weight(base_model: str, trained: Path, tmp_path: Path) -> None:
    later = [row(hour, "train --size small", hours=100 - hour, peak_vram_bytes=80 * GIB) for hour in (0, 99, 100)]
    again = train(base_model, tmp_path, history(120) + later)
    for name in model.WEIGHTS_FILE, model.CARD_FILE:
        assert (again / name).read_bytes() == (trained / name).read_bytes()


def test_a_large_model_learns_with_checkpointing(
    base_model: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(training, "CHECKPOINT_PARAMETERS", 0)
    test_lora_is_trained_too(train(base_model, tmp_path, history(30)))


def test_a_reading_depends_only_on_the_scripts_end(base_model: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(model, "PASS_TOKENS", 70)
    encoder = model.load(base_model, 4096, "cpu")
    scripts = ["small " * 500 + "large " * 64, "train --size small", "# empty", "medium " + "large " * 64]
    together = encoder.read(scripts)
    assert [reading.tokens for reading in together] == [64, 4, 1, 64]
    assert together[0].vector == pytest.approx(together[3].vector, abs=1e-5)
    for script, reading in zip(scripts, together, strict=True):
        assert reading.vector == pytest.approx(encoder.read([script])[0].vector, abs=1e-5)
        assert reading.peak_bytes == {}


def test_a_damaged_model_is_refused(trained: Path, tmp_path: Path) -> None:
    folder = shutil.copytree(trained, tmp_path / "model")
    weights = safetensors.torch.load_file(trained / model.WEIGHTS_FILE)
    safetensors.torch.save_file(dict(list(weights.items())[1:]), folder / model.WEIGHTS_FILE)
    with pytest.raises(EncoderError, match="do not fit the base model"):
        model.load(str(folder), 1)
    (folder / model.WEIGHTS_FILE).write_bytes(b"cut")
    with pytest.raises(EncoderError, match="is damaged"):
        model.load(str(folder), 1)


def test_training_overwrites_no_model(trained: Path) -> None:
    with pytest.raises(SystemExit, match="is not empty"):
        cli.main(["train", "-", "--out", str(trained)])
