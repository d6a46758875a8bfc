"""Two months of a toy atmosphere: millrace run -- mpirun -n 2 python3 atmosphere.py"""
import millrace
import numpy as np

LEVELS, LATITUDES, LONGITUDES = 10, 18, 36

with millrace.connect() as io:
    cells = np.arange(LEVELS * LATITUDES * LONGITUDES).reshape(LEVELS, LATITUDES, LONGITUDES)
    own = np.array_split(cells, io.size, axis=1)[io.rank]
    with io.streams("output.toml", calendar="noleap", start="1850-01-01", keys={"case": "demo"}) as out:
        volume = out.grid(io.decomposition(cells.shape, own.ravel()), ["lev", "lat", "lon"])
        surface = out.grid(io.decomposition(cells.shape[1:], own[0].ravel()), ["lat", "lon"])
        out.coordinate("lat", np.linspace(-85, 85, LATITUDES), ["lat"], attrs={"units": "degrees_north"})
        out.coordinate("lon", np.linspace(0, 350, LONGITUDES), ["lon"], attrs={"units": "degrees_east"})
        pressure = out.field("P", volume, attrs={"units": "Pa", "standard_name": "air_pressure"})
        temperature = out.field("T", volume, attrs={"units": "K"})
        screen_temperature = out.field("T2", surface, attrs={"units": "K"})
        for step in range(59 * 4):
            out.advance(6 * 3600)
            pascals = np.linspace(0.1, 1, LEVELS).repeat(own[0].size) * (100000 + 500 * np.sin(step))
            pressure.send(pascals)
            temperature.send(195 + pascals / 1000)
            screen_temperature.send(np.full(own[0].size, 288 + 5 * np.sin(step * np.pi / 2)))
