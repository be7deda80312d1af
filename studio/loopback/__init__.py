"""Ports on this machine, and the programs that are run behind them.

`server` opens a port that `guard` and `accounts` keep to its owner. The `recorder` passes calls on to an `upstream`,
while `answering` hands each to a function. `processes` runs a command so that nothing of it is left behind.
"""
