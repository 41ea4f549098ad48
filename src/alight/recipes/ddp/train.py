"""Train a small character-level language model, on one process or many."""

import argparse
import hashlib
import os
import sys
import time
from pathlib import Path

# By default idle CPU threads spin, which starves other ranks wherever cores are shared.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

RANK = int(os.environ.get("RANK", 0))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", 1))
CHECKPOINT_FORMAT = 1
HEAD_WIDTH = 32
WARMUP_STEPS = 20


class LanguageModel(nn.Module):
    """A transformer that scores each possible next character, at every position."""

    def __init__(self, characters: int, width: int, layers: int, context: int) -> None:
        super().__init__()
        self.character = nn.Embedding(characters, width)
        self.position = nn.Embedding(context, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // HEAD_WIDTH, 4 * width, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.scores = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        length = text.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, text.device)
        state = self.character(text) + self.position.weight[:length]
        for layer in self.layers:
            state = layer(state, mask, is_causal=True)
        return self.scores(state)


def positive(value: str) -> int:
    if int(value) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(value)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="a text file; without one, Python's own help text")
    add("--out", type=Path, default="out", help="folder for the checkpoint")
    add("--steps", type=positive, default=250, help="stop at this step")
    add("--batch", type=positive, default=16, help="examples per rank and step")
    add("--lr", type=float, default=5e-3, help="learning rate")
    add("--width", type=positive, default=64, help=f"model width, a multiple of {HEAD_WIDTH}")
    add("--layers", type=positive, default=2, help="model depth")
    add("--context", type=positive, default=48, help="characters that the model looks back")
    add("--log-every", type=positive, default=25, help="steps between loss lines")
    add("--save-every", type=float, default=5, help="seconds between checkpoints")
    options = parser.parse_args()
    if options.width % HEAD_WIDTH:
        parser.error(f"--width must be a multiple of {HEAD_WIDTH}")
    return options


def read_text(path: Path | None) -> str:
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(" ".join(topic.split()) for topic in topics.values())
    # A byte that is not UTF-8 stays a character of its own, so older encodings train as well.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        sys.exit(f"{path} is binary or UTF-16. Save it as UTF-8 text.")
    return text


def choose_device() -> tuple[torch.device, str]:
    """This rank's device, and the backend that connects such devices. ROCm counts as CUDA."""
    for kind, backend in (("cuda", "nccl"), ("xpu", "xccl")):
        devices = getattr(torch, kind)
        if devices.is_available():
            device = torch.device(kind, int(os.environ.get("LOCAL_RANK", 0)))
            devices.set_device(device)
            return device, backend
    return torch.device("cpu"), "gloo"


def say(message: str) -> None:
    if RANK == 0:
        print(message, flush=True)


def save(path: Path, checkpoint: dict[str, object]) -> None:
    """Write beside the old checkpoint and then rename, so that a kill never spoils it."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(checkpoint, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def resume(
    path: Path, identity: dict[str, object], model: nn.Module, optimizer: torch.optim.Optimizer
) -> int:
    """Load the checkpoint, if there is one, and return its step."""
    if not path.exists():
        return 0
    advice = "Choose another --out, or delete that file to start again."
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        differing = [key for key in identity if checkpoint["identity"][key] != identity[key]]
    except Exception:  # torch.load raises whatever the bytes happen to provoke
        sys.exit(f"{path} is damaged, or was not written by this script. {advice}")
    if differing:
        sys.exit(f"{path} was made with another {' and '.join(differing)}. {advice}")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    say(f"resumed after {checkpoint['step']} steps, at loss {checkpoint['loss']:.6f}")
    return int(checkpoint["step"])


def time_is_short() -> bool:
    """alight creates this file when the job nears its time limit."""
    return os.path.exists(os.environ.get("ALIGHT_CHECKPOINT_NOTICE", ""))


def train(
    model: nn.Module, data: torch.Tensor, identity: dict[str, object], options: argparse.Namespace
) -> None:
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(model.parameters())
    path = options.out / "checkpoint.pt"
    done = resume(path, identity, model, optimizer)
    replica = DistributedDataParallel(model) if dist.is_initialized() else model
    examples = data.unfold(0, options.context + 1, 1)

    def backward(step: int) -> torch.Tensor:
        # The batch depends only on the step and the rank, so a resumed run sees the same data.
        generator = torch.Generator().manual_seed(step * WORLD_SIZE + RANK)
        rows = torch.randint(len(examples), (options.batch,), generator=generator)
        batch = examples[rows].to(device, torch.long)
        loss = nn.functional.cross_entropy(replica(batch[:, :-1]).mT, batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        return loss.detach()

    # DDP sums the gradients of its first pass in another order, which changes their rounding.
    # Discarding that pass makes a resumed run match an unbroken one to the last bit.
    backward(0)
    saved_at, noticed = time.monotonic(), False
    for step in range(done + 1, options.steps + 1):
        optimizer.param_groups[0]["lr"] = options.lr * min(1, step / WARMUP_STEPS)
        totals = torch.stack([backward(step), torch.tensor(float(time_is_short()), device=device)])
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

        if dist.is_initialized():
            dist.all_reduce(totals)
        loss, notice = (totals / WORLD_SIZE).tolist()
        last = step == options.steps
        if step == 1 or step % options.log_every == 0 or last:
            say(f"step {step} loss {loss:.6f}")
        if notice and not noticed:
            say(f"the time limit is near: saving after {step} steps")
            saved_at, noticed = float("-inf"), True
        if RANK == 0 and (last or time.monotonic() - saved_at >= options.save_every):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(path, {"identity": identity, "step": step, "loss": loss, **state})
            saved_at = time.monotonic()


def sample(model: nn.Module, start: list[int], characters: list[str]) -> str:
    """Continue `start`, which is as long as the model's context."""
    text = torch.tensor([start], device=next(model.parameters()).device)
    with torch.no_grad():
        for _ in range(300):
            chances = (model(text[:, -len(start) :])[:, -1] / 0.7).softmax(-1)
            text = torch.cat([text, torch.multinomial(chances, 1)], dim=1)
    written = (characters[index] for index in text[0, len(start) :].tolist())
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in written)


def main() -> None:
    options = parse_options()
    try:
        text = read_text(options.text)
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")
    if len(text) <= options.context:
        sys.exit(f"{options.text} is too short: it needs over {options.context} characters.")
    characters = sorted(set(text))
    numbered = text.translate({ord(c): index for index, c in enumerate(characters)})
    encoded = bytearray(numbered, "utf-32-le", "surrogatepass")
    data = torch.frombuffer(encoded, dtype=torch.int32)

    device, backend = choose_device()
    if "RANK" in os.environ:
        dist.init_process_group(backend)
    say(f"training on {len(text):,} characters, with {WORLD_SIZE} x {device.type}")
    torch.manual_seed(0)
    size = {"width": options.width, "layers": options.layers, "context": options.context}
    model = LanguageModel(len(characters), **size).to(device)
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
    train(model, data, {"format": CHECKPOINT_FORMAT, "text": digest, **size}, options)
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
    if RANK == 0:
        say("sample:\n" + sample(model, data[: options.context].tolist(), characters))


if __name__ == "__main__":
    main()
