"""The gpucast-encoder command. PyTorch is imported late, so that help and input errors come at once."""

import argparse
import logging
import math
import signal
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from gpucast_encoder import EncoderError, history

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Qwen/Qwen2.5-Coder-1.5B-Instruct"
DEFAULT_MAX_TOKENS = 4096


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("it must be above 0")
        return value

    return number


def _time(text: str) -> datetime:
    try:
        return history.parse_time(text)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError("give a time like 2026-04-01 or 2026-04-01T12:00:00Z") from None


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise argparse.ArgumentTypeError("give HOST:PORT, such as 127.0.0.1:8090")
    return host.strip("[]"), int(port)


def _parser() -> argparse.ArgumentParser:
    whole, default = _above_zero(int), " (default: %(default)s)"
    parser = argparse.ArgumentParser(prog="gpucast-encoder", description="Train and serve gpucast's script encoder.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="fit LoRA and a regression head on a job file")
    train.set_defaults(run=_train)
    train.add_argument("jobs", metavar="FILE", help="what 'gpucast convert' wrote, or - for standard input")
    train.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder for the model")
    train.add_argument("--until", metavar="TIME", type=_time, help="learn only from jobs that ended before this")
    train.add_argument("--model", default=DEFAULT_MODEL, help="a pretrained model's name or folder" + default)
    train.add_argument("--epochs", metavar="N", type=whole, default=8, help="passes over the scripts" + default)
    train.add_argument("--batch-size", metavar="N", type=whole, default=8, help="scripts per step" + default)
    train.add_argument("--lora-rank", metavar="N", type=whole, default=16, help="of every linear layer" + default)
    train.add_argument(
        "--learning-rate", metavar="RATE", type=_above_zero(float), default=3e-4, help="at its peak" + default
    )
    train.add_argument("--seed", metavar="N", type=int, default=0, help="of the first weights and the order" + default)

    serve = commands.add_parser("serve", help="answer /v1/embeddings")
    serve.set_defaults(run=_serve)
    serve.add_argument(
        "model",
        metavar="MODEL",
        nargs="?",
        default=DEFAULT_MODEL,
        help="a folder that train wrote, or a pretrained model, which gives vectors only" + default,
    )
    serve.add_argument(
        "--listen", metavar="HOST:PORT", type=_address, default="127.0.0.1:8090", help="where to listen" + default
    )
    serve.add_argument("--key-file", metavar="FILE", type=Path, help="holds the API key that requests must bear")

    for command in train, serve:
        command.add_argument(
            "--max-tokens",
            metavar="N",
            type=whole,
            default=DEFAULT_MAX_TOKENS,
            help="read of a script's end; a trained model keeps its own" + default,
        )
        command.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    return parser


def _train(args: argparse.Namespace) -> None:
    if args.out.exists() and any(args.out.iterdir()):
        raise EncoderError(f"--out {args.out} is not empty; give each training a folder of its own")
    with sys.stdin.buffer if args.jobs == "-" else Path(args.jobs).open("rb") as lines:
        split = history.split(history.read_attempts(lines), args.until)
    for note in split.notes:
        log.info("note: %s", note)
    args.out.mkdir(mode=0o700, parents=True, exist_ok=True)

    from gpucast_encoder.train import Settings, train

    settings = Settings(
        # The model must still be found when it is served from another directory.
        base_model=str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model,
        max_tokens=args.max_tokens,
        lora_rank=args.lora_rank,
        epochs=args.epochs,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        seed=args.seed,
        device=args.device,
    )
    train(split, settings).save(args.out)
    print(f"Wrote {args.out}. gpucast uses it for jobs submitted from {split.until:%Y-%m-%dT%H:%M:%SZ} on.")


def _serve(args: argparse.Namespace) -> None:
    key = None
    if args.key_file:
        key = args.key_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise EncoderError("--key-file: the file must hold the key on one line, in ASCII")

    from gpucast_encoder.model import load
    from gpucast_encoder.server import Server

    (host, port), encoder = args.listen, load(args.model, args.max_tokens, args.device)
    try:
        server = Server(host, port, encoder, key)
    except OSError as error:
        raise EncoderError(f"--listen {host}:{port}: {error.strerror}") from error
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with server:
        url = f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        print(f"Serving {encoder.name} on {encoder.device} at {url}/v1/embeddings", flush=True)
        server.serve_forever()


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 1 on a failure and 2 on wrong usage, like gpucast."""
    args = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    try:
        args.run(args)
    except (EncoderError, OSError) as error:
        sys.exit(f"gpucast-encoder: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
