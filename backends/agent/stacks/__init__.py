"""Where a job's ranks are. Their memory is only read: nothing is paused, signalled or loaded into them."""
