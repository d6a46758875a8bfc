"""Each rank writes its 100 columns of ten records, and reads one back.

millrace run -- mpirun -n 4 python3 minimal.py
"""
import numpy as np

import millrace

with millrace.connect() as io:
    columns = 100 * io.size
    cells = io.decomposition((columns,), np.arange(100) + 100 * io.rank)

    with io.create("minimal.nc", format="netcdf4") as file:  # leaving waits until the file is on storage
        file.add_dimension("time", None)
        file.add_dimension("column", columns)
        time = file.add_variable("time", "f8", ("time",))
        time.attrs["units"] = "hours since 2000-01-01"
        temperature = file.add_variable("T", "f4", ("time", "column"), fill_value=1e20)
        temperature.attrs["units"] = "K"

        for step in range(10):
            values = np.full(100, 280.0 + io.rank + 0.5 * step)
            temperature.write(cells, values, record=step)  # copies and returns
            time.put_all(step, start=(step,))

    with io.open("minimal.nc") as file:
        print(f"rank {io.rank} read {file.variables['T'].read(cells, record=9).mean()} K")
