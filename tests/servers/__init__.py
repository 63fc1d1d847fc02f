"""Servers on loopback, for the tests and the benchmarks.

To add one, write a module with a `start(folder)` and list it in `fleet.SERVERS`.
"""
