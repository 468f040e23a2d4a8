"""Sweeps: every model on every machine, with every combination of options.

`grid_file` reads the jobs, and `lanes` says what each machine does next. `driver` gives that to
`workers` on this host or to a `cluster`, which both use `runners`: processes that `measure`.
Results go to the `store` as they arrive, and end in a `report`.
"""
