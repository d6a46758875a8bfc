"""A model whose every sample follows from a seed and its step: seeded_model.py CONTACT SEED RANKS FIRST END [KILL].

It restarts from the checkpoint of step FIRST unless that is 0, and writes one at END. At step KILL it says so, and
goes on until it is killed.
"""
import sys
import threading

import numpy as np
from stream_harness import FILL, Rank, run_ranks

SHAPE = (3, 40)
STEPS = 60
STREAMS = """
[[stream]]
file = "day.{start:%Y-%m-%d}.nc"
every = "1 day"
split = "3 days"
compression = "deflate:1"
min-valid = 0.5
fields = ["T", { name = "Tmin", from = "T", operation = "minimum" }, { name = "Tsum", from = "T", operation = "sum" },
          { name = "Tvar", from = "T", operation = "variance", type = "double" },
          { name = "Tw", from = "T", weight = "h", type = "double" }, { name = "rare", type = "double" }]

[[stream]]
file = "{field}.{start:%Y-%j-%H}.nc"
every = "5 steps"
split = "20 steps"
operation = "instant"
initial = true
format = "cdf5"
region = { lev = [1, 2] }
fields = ["T", "h"]

[[stream]]
file = "long.nc"
every = "23 steps"
type = "double"
region = { ncol = [3, 30] }
fields = ["T"]

[[stream]]
file = "once.nc"
every = "once"
fields = ["T", "rare"]
"""


def step_lengths(seed):
    """Six hours are one step or two, so that some windows have steps of one length and some do not."""
    random = np.random.default_rng(seed)
    return np.concatenate([[6] if random.random() < 0.8 else [2, 4] for _ in range(2 * STEPS)]) * 3600


def state(seed, step):
    random = np.random.default_rng([seed, step])
    values = {"T": np.where(random.random(SHAPE) < 0.3, FILL, random.normal(280, 10, SHAPE)), "h": random.random(SHAPE)}
    return values | ({"rare": random.random(SHAPE).astype("f4")} if step % 3 == 1 else {})


def model(seed, first, end, kill=None):
    def body(io):
        rank = Rank(io, SHAPE)
        options = {"restart": f"state{first}.nc"} if first else {"start": "0001-02-25"}
        with io.streams("output.toml", calendar="noleap", **options) as out:
            grid = out.grid(rank.cells, ("lev", "ncol"))
            fields = {name: out.field(name, grid, fill_value=FILL) for name in ("T", "h", "rare")}
            for step in range(first, end + 1):
                if step > first:
                    out.advance(step_lengths(seed)[step - 1])
                for name, values in state(seed, step).items():
                    fields[name].send(rank.part(values))
                if step == kill and io.rank == 0:
                    print("now", flush=True)
            if kill:
                threading.Event().wait()
            out.checkpoint(f"state{end}.nc")
    return body


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[2:]))
    run_ranks(numbers[1], model(numbers[0], *numbers[2:]), sys.argv[1])
