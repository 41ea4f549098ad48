"""Fine-tune a causal language model on a text file."""

import argparse
import sys
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

# Examples kept out of training. Their loss rises once the model starts to learn the text by heart.
HELD_OUT = 8


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", nargs="?", type=Path, help="without one, Python's own help text")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a Hub name or a folder")
    parser.add_argument("--out", type=Path, default="out", help="a new folder for the model")
    parser.add_argument("--steps", type=int, default=20, help="how long to train")
    parser.add_argument("--batch", type=int, default=2, help="examples per rank and step")
    parser.add_argument("--context", type=int, default=64, help="tokens in an example")
    parser.add_argument("--lr", type=float, default=1e-4, help="peak learning rate")
    options = parser.parse_args()
    if min(options.steps, options.batch, options.context - 1) < 1:
        parser.error("--steps and --batch must be 1 or more, and --context 2 or more")
    if options.out.exists():
        parser.error(f"{options.out} exists. Choose another --out.")
    return options


def read_text(path: Path | None) -> str:
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(" ".join(topic.split()) for topic in topics.values())
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        sys.exit(f"{path}: {error.strerror}")
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8 text. Save it as UTF-8.")


def main() -> None:
    options = parse_options()
    accelerator = Accelerator()
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(read_text(options.text), verbose=False).input_ids)
    if len(tokens) < options.context * (HELD_OUT + options.batch * accelerator.num_processes):
        sys.exit("The text is too short for one step. Lower --context or --batch.")
    examples = tokens.unfold(0, options.context, options.context)
    examples = examples[torch.randperm(len(examples))]
    held_out, examples = examples[:HELD_OUT].to(accelerator.device), examples[HELD_OUT:]
    loader = torch.utils.data.DataLoader(examples, options.batch, shuffle=True, drop_last=True)

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), options.lr)
    schedule = get_linear_schedule_with_warmup(optimizer, options.steps // 20, options.steps)
    # From here on each rank gets its own share of the batches, and gradients are averaged.
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    say = accelerator.on_main_process(print)  # accelerator.print would speak on every node
    say(f"training with {accelerator.num_processes} x {accelerator.device.type}")

    for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), options.steps), 1):
        accelerator.backward(model.train()(batch, labels=batch).loss)
        accelerator.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step in (1, options.steps) or step % 10 == 0:
            with torch.no_grad():
                loss = model.eval()(held_out, labels=held_out).loss
            say(f"step {step} loss {loss:.4f} on held-out text", flush=True)

    weights = accelerator.get_state_dict(model)  # every rank takes part if the model is sharded
    if accelerator.is_main_process:
        partial = options.out.with_name(f"{options.out.name}.partial")
        accelerator.unwrap_model(model).save_pretrained(partial, state_dict=weights)
        tokenizer.save_pretrained(partial)
        partial.rename(options.out)
        print(f"saved the model in {options.out}")
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main()
