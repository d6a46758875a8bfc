"""Two years of a field on 100 columns for each rank: millrace run -- mpirun -n 4 python3 model.py"""
import millrace
import numpy as np

with millrace.connect() as io:
    cells = io.decomposition([100 * io.size], 100 * io.rank + np.arange(100))
    with io.streams("output.toml", calendar="noleap", start="0001-01-01", keys={"case": "demo"}) as out:
        temperature = out.field("T", out.grid(cells, ["ncol"]), attrs={"units": "K"})
        for day in range(730):
            out.advance(86400)  # seconds; then send the state at the step's end
            temperature.send(np.full(100, 280.0 + io.rank + day % 365))
