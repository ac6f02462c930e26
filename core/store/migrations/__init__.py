"""Each database's tables, and the steps that bring what an earlier release stored up to date.

sqlite-utils records a migration by its function's name. Append new ones, and never edit or rename a released one.
"""
