"""What in a project's code shows how it expects to be started."""

from typing import Literal

from msgspec import Struct

from alight.project.code import Code
from alight.project.outline import Use

Kind = Literal[
    "mammoth", "spawn", "tensorflow", "lightning", "fabric", "accelerate", "mpi", "jax", "torch",
    "rank",
]  # fmt: skip

# The strongest first. A name matches by its last part, and by the pattern for what comes before.
_SIGNS: tuple[tuple[Kind, str, str], ...] = (
    ("mammoth", "mammoth.bin.train", "main train"),
    ("spawn", "*multiprocessing*", "spawn start_processes"),
    ("spawn", "accelerate*", "notebook_launcher"),
    ("spawn", "torch.distributed*", "elastic_launch"),
    ("spawn", "torch.distributed.run", "main run"),
    ("spawn", "detectron2.engine*", "launch"),
    ("tensorflow", "*.distribute*", "MultiWorkerMirroredStrategy"),
    ("lightning", "*lightning*", "Trainer LightningCLI"),
    ("fabric", "lightning*", "Fabric"),
    ("accelerate", "accelerate*", "Accelerator PartialState AcceleratorState"),
    ("accelerate", "transformers*", "Trainer Seq2SeqTrainer"),
    ("accelerate", "sentence_transformers*", "*Trainer"),
    ("accelerate", "trl*", "*Trainer"),
    ("mpi", "horovod*", "init"),
    ("jax", "jax.distributed", "initialize"),
    ("torch", "*", "init_process_group init_device_mesh"),
    ("torch", "torch*", "DistributedDataParallel FullyShardedDataParallel fully_shard"),
    ("torch", "torch.distributed.rpc", "init_rpc"),
    ("torch", "deepspeed*", "initialize init_distributed init_inference"),
    ("torch", "timm.utils*", "init_distributed_device"),
    ("torch", "megatron*", "pretrain initialize_megatron"),
    ("torch", "colossalai", "launch_from_torch launch_from_slurm"),
    ("torch", "mmengine*", "init_dist"),
    ("mpi", "mpi4py*", "*"),
    ("rank", "", "$RANK $SLURM_PROCID"),
)
# In the entry script, importing one of these is a sign even if nothing of it is used there.
_IMPORTS: dict[str, Kind] = {
    "accelerate": "accelerate",
    "deepspeed": "torch",
    "lightning": "lightning",
    "lightning.pytorch": "lightning",
    "pytorch_lightning": "lightning",
    "torch.distributed": "torch",
}
_PACKAGES = frozenset(
    "mammoth torch accelerate detectron2 tensorflow lightning lightning_fabric "  # noqa: SIM905
    "pytorch_lightning transformers sentence_transformers trl horovod jax deepspeed timm megatron "
    "colossalai mmengine mpi4py $RANK $SLURM_PROCID".split()
)
_STARTS_WORKERS = ("torchrun", "torch.distributed.run", "accelerate launch")


class Sign(Struct, frozen=True):
    kind: Kind
    use: Use
    file: str

    def __str__(self) -> str:
        name = self.use.name
        verb = f"reads {name[1:]}" if name.startswith("$") else f"uses {name}"
        return f"{self.file}:{self.use.line} {verb}"


class Signs(Struct, frozen=True):
    found: tuple[Sign, ...] = ()
    """The strongest first."""
    unreached: Sign | None = None
    """A sign in a function that the entry script does not seem to call."""
    variables: tuple[Sign, ...] = ()
    """Where the code sets an environment variable, or picks its work by one."""

    def of(self, *kinds: Kind) -> list[Sign]:
        return [sign for sign in self.found if sign.kind in kinds]


def read_signs(code: Code) -> Signs:
    ranked: list[tuple[int, Sign]] = []
    variables: list[Sign] = []
    workers: list[Sign] = []
    unreached = None
    for module, use, is_reached in code.uses():
        row = _row(use.name)
        if row is not None and is_reached:
            ranked.append((row, Sign(_SIGNS[row][0], use, code.name(module.path))))
        elif row is not None:
            unreached = unreached or Sign(_SIGNS[row][0], use, code.name(module.path))
        elif is_reached and use.name.startswith("$") and use.name.endswith(("=", "[]")):
            variables.append(Sign("rank", use, code.name(module.path)))
        elif is_reached and any(
            word in str(use.keywords.get("command")) for word in _STARTS_WORKERS
        ):
            ranked.append((0, Sign("spawn", use, code.name(module.path))))
        elif is_reached and use.name.endswith(("multiprocessing.Process", "ing.get_context")):
            workers.append(Sign("spawn", use, code.name(module.path)))
    found = [sign for _, sign in sorted(ranked, key=lambda pair: pair[0])]
    # Plain processes are the group's members only if the script also numbers them itself.
    if workers and _numbers_its_own_ranks(found, variables):
        found.insert(0, workers[0])
    if code.modules and not found:
        entry = code.modules[0]
        for use in entry.outline.unused:
            row = _row(use.name)
            if kind := _IMPORTS.get(use.name) if row is None else _SIGNS[row][0]:
                found.append(Sign(kind, use, code.name(entry.path)))
    return Signs(tuple(found), unreached, tuple(variables))


def _row(name: str) -> int | None:
    if name.partition(".")[0] in _PACKAGES or name.endswith("init_process_group"):
        before, _, last = name.rpartition(".")
        for row, (_, prefix, lasts) in enumerate(_SIGNS):
            if _matches(before, prefix) and any(_matches(last, word) for word in lasts.split()):
                return row
    return None


def _matches(text: str, pattern: str) -> bool:
    """`*` may stand at either end. fnmatch would compile fifty expressions at each start."""
    core = pattern.strip("*")
    if pattern.startswith("*"):
        return core in text if pattern.endswith("*") else text.endswith(core)
    return text.startswith(core) if pattern.endswith("*") else text == core


def _numbers_its_own_ranks(found: list[Sign], variables: list[Sign]) -> bool:
    return {sign.kind for sign in found} == {"torch"} and any(
        "rank" in sign.use.keywords or sign.use.name == "$RANK=" for sign in found + variables
    )
