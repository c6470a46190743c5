"""Where endpoints run: Ray actors, batches, replicas, GPUs and memory."""
