"""Finds the Python state that a traced call depends on, and checks it before each replay.

`_follower` and `_frame` follow the call's bytecode, and `_lookup` works out what each instruction
touches. `_watch` keeps the account, from which `_case` makes the checks and what is to be repeated.
`_formulas`, `_arrays` and `_handlers` know about counters, NumPy arrays and `try` blocks.
"""
