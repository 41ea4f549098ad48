import sys

import deepspeed
import torch

# On CPUs it would first spend minutes compiling a shared-memory shortcut.
sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
deepspeed.init_distributed("gloo")
layer = torch.nn.Linear(2, 1)
config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": 1}}
optimizer = torch.optim.Adam(layer.parameters(), 0.1)
engine, *_ = deepspeed.initialize(model=layer, optimizer=optimizer, config=config)
engine.backward(engine(torch.randn(4, 2)).sum())
engine.step()
print(f"rank {engine.global_rank} of {engine.world_size} has {layer.weight.sum():.6f}")
