"""Where the work runs: devices, ranks, memory and progress."""
