"""Each rank writes its own number into one cell, and reads back the next rank's."""
import sys

import millrace

with millrace.connect() as io:
    following = (io.rank + 1) % io.size
    with io.create("out.nc") as file:
        file.add_dimension("rank", io.size)
        file.add_variable("cell", "i4", ("rank",)).write(io.decomposition((io.size,), [io.rank]), [10 + io.rank])
    theirs = io.decomposition((io.size,), [following])
    with io.open("out.nc", read_ahead=True) as file:
        file.prefetch(theirs)
        value = file.variables["cell"].read(theirs)
sys.exit(0 if value[0] == 10 + following else 1)
