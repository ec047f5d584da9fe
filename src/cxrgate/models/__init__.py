"""The networks, and the bundle that carries a trained one."""
