import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
task = strategy.cluster_resolver.task_id
total = strategy.reduce("SUM", strategy.run(lambda: tf.constant(task + 1.0)), axis=None)
print(f"rank {task} of {strategy.num_replicas_in_sync} has {float(total)}")
