"""Benchmarks: asv's classes, and in ``report/`` the command behind the manual's figures.

asv imports every module and package here, in an environment with no peer. ``report/`` has no
``__init__.py``, which keeps it out.
"""
