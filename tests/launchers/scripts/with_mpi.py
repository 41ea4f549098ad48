import socket

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1.0)
print(f"rank {world.rank} of {world.size} has {total} on {socket.gethostname()}")
print(MPI.get_vendor()[0])
