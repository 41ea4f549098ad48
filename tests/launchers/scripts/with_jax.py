import jax

jax.distributed.initialize()
mine = jax.numpy.full(jax.local_device_count(), jax.process_index() + 1.0)
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")(mine)
print(f"rank {jax.process_index()} of {jax.process_count()} has {total[0]}")
