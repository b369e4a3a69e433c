"""Fits LoRA weights and the head on the earlier block, and keeps the epoch that does best on the later one."""

import logging
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import transformers
from tqdm import tqdm

from gpucast_encoder import EncoderError
from gpucast_encoder.history import RESOURCES, Example, Split
from gpucast_encoder.model import Card, Encoder, passes

log = logging.getLogger(__name__)

# The loss is quadratic up to this error, in log2, and linear beyond it.
LOSS_KNEE = 0.1
WARM_UP_SHARE = 0.06
# Scripts are sorted by length within this many batches, which saves padding and keeps the order random.
SORTED_BATCHES = 16
# Above this, activations are computed again in the backward pass: a third more time for a fraction of the memory.
CHECKPOINT_PARAMETERS = 500_000_000


@dataclass(frozen=True)
class Settings:
    """The options of `gpucast-encoder train`."""

    base_model: str
    max_tokens: int
    lora_rank: int
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    device: str | None


class Block:
    """Examples as tensors. A missing label is NaN."""

    def __init__(self, encoder: Encoder, examples: Sequence[Example], resources: Sequence[str]) -> None:
        self.encoder, self.rows = encoder, encoder.tokenize([e.text for e in examples])
        self.labels = torch.tensor([[e.peaks.get(r, math.nan) for r in resources] for e in examples])

    def errors(self, indices: list[int]) -> torch.Tensor:
        """Returns the signed errors in log2, for the labels that some examples have."""
        predicted = self.encoder.log2_peaks(self.encoder([self.rows[i] for i in indices]))
        labels = self.labels[indices].to(predicted.device)
        return (predicted - labels)[~labels.isnan()]

    @torch.no_grad()
    def mean_error(self) -> float:
        """Returns the mean absolute error in log2."""
        groups = passes(range(len(self.rows)), self.rows)
        return torch.cat([self.errors(group) for group in groups]).abs().mean().item()

    def batches(self, size: int, rng: random.Random) -> list[list[int]]:
        """Returns one epoch's batches."""
        order, run = rng.sample(range(len(self.rows)), len(self.rows)), size * SORTED_BATCHES
        for at in range(0, len(order), run):
            order[at : at + run] = sorted(order[at : at + run], key=lambda i: len(self.rows[i]))
        batches = [order[at : at + size] for at in range(0, len(order), size)]
        return rng.sample(batches, len(batches))


def train(split: Split, settings: Settings) -> Encoder:
    """Returns a trained encoder. The same history, settings and seed give the same weights on a CPU."""
    labels = {r: found for r in RESOURCES if (found := [e.peaks[r] for e in split.fit if r in e.peaks])}
    constant_errors = [abs(e.peaks[r] - m) for r, m in _medians(labels).items() for e in split.held if r in e.peaks]
    if not constant_errors:
        raise EncoderError("the latest scripts have labels only for a resource that the earlier ones lack")
    scales = {r: [statistics.fmean(found), max(statistics.pstdev(found), LOSS_KNEE)] for r, found in labels.items()}
    until = split.until.isoformat().replace("+00:00", "Z")
    card = Card(settings.base_model, settings.max_tokens, settings.lora_rank, until, scales)

    torch.manual_seed(settings.seed)
    encoder = Encoder(card.base_model, card.max_tokens, settings.device, card)
    if encoder.backbone.num_parameters() > CHECKPOINT_PARAMETERS:
        encoder.backbone.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    log.info(
        "fitting %d scripts on %s, up to %d tokens each; %d later ones choose the epoch",
        *(len(split.fit), encoder.device, encoder.max_tokens, len(split.held)),
    )
    error = _fit(encoder, Block(encoder, split.fit, list(labels)), Block(encoder, split.held, list(labels)), settings)
    log.info(
        "kept the epoch with error %.3f; always giving the median has %.3f", error, statistics.fmean(constant_errors)
    )
    return encoder


def _medians(labels: dict[str, list[float]]) -> dict[str, float]:
    return {resource: statistics.median(found) for resource, found in labels.items()}


def _fit(encoder: Encoder, fit: Block, held: Block, settings: Settings) -> float:
    """Leaves the encoder with the best epoch's weights, and returns its error on the held block."""
    parameters = [p for p in encoder.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=settings.learning_rate)
    steps = settings.epochs * math.ceil(len(fit.rows) / settings.batch_size)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, int(WARM_UP_SHARE * steps), steps)
    rng, best_error, best = random.Random(settings.seed), math.inf, None
    for epoch in range(1, settings.epochs + 1):
        # Checkpointing needs training mode. A small model does without it, since dropout is slow on a CPU.
        encoder.train(encoder.backbone.is_gradient_checkpointing)
        for batch in tqdm(fit.batches(settings.batch_size, rng), desc=f"epoch {epoch}", leave=False, disable=None):
            for group in passes(batch, fit.rows):
                errors = fit.errors(group)
                loss = torch.nn.functional.smooth_l1_loss(
                    errors, torch.zeros_like(errors), reduction="sum", beta=LOSS_KNEE
                )
                (loss / len(batch)).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        encoder.eval()
        error = held.mean_error()
        log.info("epoch %d of %d: mean log2 error %.3f on the later scripts", epoch, settings.epochs, error)
        if error < best_error:
            best_error, best = error, encoder.learned()
    if best is None:
        raise EncoderError("training diverged; try a lower --learning-rate")
    encoder.restore(best)
    return best_error
