"""`cxrgate.check` and `cxrgate.evaluate`: the core, for any model's score tables.

A study produces the same inputs from its films, and hands them to the same code.
"""
