"""A pretrained language model with optional LoRA weights and a regression head."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import peft
import safetensors.torch
import torch
import transformers

from gpucast_encoder import EncoderError
from gpucast_encoder.history import model_text

CARD_FILE = "encoder.json"
WEIGHTS_FILE = "weights.safetensors"
HEAD_WIDTH = 256
# Bounds one forward pass, padding included.
PASS_TOKENS = 4096
# A head that is far from its training data must still give a size that gpucast accepts.
LOG2_BYTES_RANGE = (0.0, 50.0)


@dataclass(frozen=True)
class Card:
    """How a model was trained: all that is needed to build it again around its weights."""

    base_model: str
    max_tokens: int
    lora_rank: int
    # RFC 3339. Every job that it learned from ended before this.
    trained_until: str
    # The mean and the spread of log2 bytes, for each resource that had labels.
    scales: dict[str, list[float]]


@dataclass(frozen=True)
class Reading:
    """What the model makes of one script."""

    vector: list[float]
    peak_bytes: dict[str, int]
    tokens: int


class Encoder(torch.nn.Module):
    """Averages a model's last hidden states. With a card, a head turns that into log2 of each peak."""

    def __init__(self, base_model: str, max_tokens: int, device: str | None = None, card: Card | None = None) -> None:
        super().__init__()
        self.name, self.card, self.device = base_model, card, _device(device)
        halved = self.device.type == "cuda" and torch.cuda.is_bf16_supported()
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(base_model)
            self.backbone = transformers.AutoModel.from_pretrained(
                base_model, dtype=torch.bfloat16 if halved else torch.float32
            )
        except (OSError, ValueError) as error:
            raise EncoderError(f"cannot load the model {base_model}: {error}") from error
        config = self.backbone.config
        config.use_cache = False
        # The command that matters is usually at a script's end.
        self.tokenizer.truncation_side = "left"
        positions = getattr(config, "max_position_embeddings", max_tokens)
        self.max_tokens: int = min(max_tokens, self.tokenizer.model_max_length, positions)
        if card:
            lora = peft.LoraConfig(r=card.lora_rank, lora_alpha=2 * card.lora_rank, target_modules="all-linear")
            self.backbone = peft.get_peft_model(self.backbone, lora)
            self.head = torch.nn.Sequential(
                torch.nn.LayerNorm(config.hidden_size),
                torch.nn.Linear(config.hidden_size, HEAD_WIDTH),
                torch.nn.GELU(),
                torch.nn.Linear(HEAD_WIDTH, len(card.scales)),
            )
        self.to(self.device).eval()

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns at least one token for each text."""
        rows = self.tokenizer(list(texts), truncation=True, max_length=self.max_tokens)["input_ids"]
        return [row or [0] for row in rows]

    def forward(self, rows: Sequence[list[int]]) -> torch.Tensor:
        """Returns a vector for each row of tokens. Padding is masked, so it does not depend on the other rows."""
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)
        lengths = torch.tensor([[len(row)] for row in rows], device=self.device)
        mask = torch.arange(ids.shape[1], device=self.device) < lengths
        states: torch.Tensor = self.backbone(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return (states.float() * mask[..., None]).sum(dim=1) / lengths

    def log2_peaks(self, vectors: torch.Tensor) -> torch.Tensor:
        """Returns a column for each of the card's resources."""
        assert self.card
        mean, spread = torch.tensor(list(self.card.scales.values()), device=self.device).T
        return torch.addcmul(mean, spread, self.head(vectors))

    @torch.inference_mode()
    def read(self, scripts: Sequence[str]) -> list[Reading]:
        """Reads scripts as they were submitted."""
        rows = self.tokenize([model_text(script) for script in scripts])
        readings: dict[int, Reading] = {}
        for indices in passes(range(len(rows)), rows):
            vectors = self([rows[i] for i in indices])
            for i, vector in zip(indices, vectors, strict=True):
                peaks = {}
                if self.card:
                    sizes = self.log2_peaks(vector).clamp(*LOG2_BYTES_RANGE).exp2().tolist()
                    peaks = {resource: round(size) for resource, size in zip(self.card.scales, sizes, strict=True)}
                readings[i] = Reading(torch.nn.functional.normalize(vector, dim=0).tolist(), peaks, len(rows[i]))
        return [readings[i] for i in range(len(rows))]

    def learned(self) -> dict[str, torch.Tensor]:
        """Returns a copy of the LoRA weights and the head's."""
        return {name: p.detach().cpu().clone() for name, p in self.named_parameters() if p.requires_grad}

    def restore(self, weights: dict[str, torch.Tensor]) -> None:
        """Takes back what `learned` gave."""
        if {n: w.shape for n, w in weights.items()} != {n: w.shape for n, w in self.learned().items()}:
            raise EncoderError("the trained weights do not fit the base model; train it again")
        self.load_state_dict(weights, strict=False)

    def save(self, folder: Path) -> None:
        """Writes the card last, so that a folder with one is whole."""
        assert self.card
        safetensors.torch.save_file(self.learned(), folder / WEIGHTS_FILE)
        (folder / CARD_FILE).write_text(json.dumps(asdict(self.card), indent=2) + "\n")


def load(model: str, max_tokens: int, device: str | None = None) -> Encoder:
    """Loads a folder that training wrote, or else a pretrained model as it is."""
    folder = Path(model)
    if not (folder / CARD_FILE).is_file():
        return Encoder(model, max_tokens, device)
    try:
        card = Card(**json.loads((folder / CARD_FILE).read_bytes()))
        data = (folder / WEIGHTS_FILE).read_bytes()
        weights = safetensors.torch.load(data)
    except (OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise EncoderError(f"the trained model in {folder} is damaged: {error}") from error
    encoder = Encoder(card.base_model, card.max_tokens, device, card)
    encoder.restore(weights)
    encoder.backbone = encoder.backbone.merge_and_unload()
    # gpucast tells models apart by name, so each training needs its own.
    encoder.name = f"{Path(card.base_model).name}+{hashlib.sha256(data).hexdigest()[:8]}"
    return encoder


def passes(indices: Sequence[int], rows: Sequence[list[int]]) -> Iterator[list[int]]:
    """Groups some of the rows by length, so that each group fits one forward pass with little padding."""
    group: list[int] = []
    for i in sorted(indices, key=lambda i: len(rows[i])):
        if group and (len(group) + 1) * len(rows[i]) > PASS_TOKENS:
            yield group
            group = []
        group.append(i)
    if group:
        yield group


def _device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (AssertionError, RuntimeError) as error:
        raise EncoderError(f"--device {name}: {error}") from error
