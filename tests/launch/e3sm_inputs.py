"""Generates maps and history headers with the names, forms and character of the E3SM-IO benchmark's files.

A map is a shape and, for each rank, an array of 0-based indices with -1 for a skipped slot.
"""
import numpy as np

from harness import open_raw, text_map

SEED = 1
RANKS = 16
LEVELS, COLUMNS = 72, 866
LATITUDES, LONGITUDES = 48, 72  # a quarter of the real grid's cells, to save time
TEXT_MAPS = {
    "D1": "piodecomp16tasks16io01dims_ioid_514.dat",
    "D2": "piodecomp16tasks16io01dims_ioid_516.dat",
    "D3": "piodecomp16tasks16io02dims_ioid_548.dat",
}

ATMOSPHERE_DIMENSIONS = {"bound": 2, "letter": 8, "level": LEVELS, "interface": LEVELS + 1, "column": COLUMNS}
ATMOSPHERE_VARIABLES = [  # how many, their type and their dimensions
    (3, "double", "column"),
    (3, "double", "level"),
    (3, "double", "interface"),
    (1, "double", ""),
    (5, "int", ""),
    (7, "double", "time"),
    (5, "int", "time"),
    (1, "double", "time, bound"),
    (2, "char", "time, letter"),
    (321, "float", "time, column"),
    (63, "float", "time, level, column"),
]

# As in the real file, two dimensions have the same length and so use one map, and some are unused.
LAND_DIMENSIONS = {"x": LONGITUDES, "y": LATITUDES, "soil": 15, "litter": 15, "lake": 10, "cover": 9, "plant": 17,
                   "letter": 16, "bound": 2, "unused_short": 5, "unused_long": 2_000_000}
LAND_VARIABLES = [
    *((1, "float", name) for name in ("x", "y", "soil", "litter", "lake", "time")),
    (5, "int", "time"),
    (1, "double", "time, bound"),
    (2, "char", "time, letter"),
    (3, "float", "y, x"),
    (2, "int", "y, x"),
    (6, "float", "soil, y, x"),
    (2, "float", "lake, y, x"),
    (460, "float", "time, y, x"),
    (13, "float", "time, soil, y, x"),
    (56, "float", "time, litter, y, x"),
    (2, "float", "time, lake, y, x"),
    (1, "float", "time, cover, y, x"),
    (1, "float", "time, plant, y, x"),
]


def padded(indices, slots):
    return np.pad(indices, (0, slots - len(indices)), constant_values=-1)


def on_levels(indices, levels, cells_per_level):
    """The same indices on one level after another."""
    return np.concatenate([np.where(indices < 0, -1, indices + level * cells_per_level) for level in range(levels)])


def deal(groups):
    """Gives the groups of indices to the ranks in turn."""
    return [np.concatenate(groups[rank::RANKS]) for rank in range(RANKS)]


def atmosphere_maps(random):
    """Columns in long runs; columns scattered in groups of 16 slots; and those groups on every level."""
    runs = np.array_split(np.arange(COLUMNS), 3 * RANKS)
    in_runs = [padded(runs[number], 32) for number in random.permutation(len(runs))]
    scattered = [padded(np.sort(group), 16) for group in np.array_split(random.permutation(COLUMNS), 4 * RANKS)]
    return [((COLUMNS,), deal(in_runs)),
            ((COLUMNS,), deal(scattered)),
            ((LEVELS, COLUMNS), deal([on_levels(group, LEVELS, COLUMNS) for group in scattered]))]


def land_maps(random):
    """A surface of which 59% is holes, dealt in runs of at most 9 cells, alone and with four numbers of levels."""
    patches = np.kron(random.random((LATITUDES // 6, LONGITUDES // 6)), np.ones((6, 6)))
    height = patches + 0.2 * random.random(patches.shape)
    land = np.flatnonzero(height > np.quantile(height, 0.59))
    surface = deal(np.array_split(land, 10 * RANKS))
    return [(height.shape, surface)] + [
        ((levels, *height.shape), [on_levels(indices, levels, height.size) for indices in surface])
        for levels in (15, 10, 9, 17)]


def write_netcdf_maps(path, maps):
    """E3SM-IO's form, which is 1-based and has no skipped slots."""
    with open_raw(path, "w", format="NETCDF3_64BIT_DATA") as file:
        file.createDimension("num_decomp", len(maps))
        file.createDimension("decomp_nprocs", RANKS)
        for number, (shape, ranks) in enumerate(maps, 1):
            offsets = [indices[indices >= 0] + 1 for indices in ranks]
            counts = list(map(len, offsets))
            file.setncattr(f"D{number}.dims", np.array(shape, "i4"))
            total = file.createDimension(f"D{number}.total_raw_nreqs", sum(counts))
            file.createVariable(f"D{number}.raw_nreqs", "i4", ("decomp_nprocs",))[:] = counts
            file.createVariable(f"D{number}.raw_offsets", "i4", (total,))[:] = np.concatenate(offsets)


def history_header(random, dimensions, variables, fill_fraction):
    """CDL in which the kinds of variable are mixed, and about `fill_fraction` of them have their own fill value."""
    fills = {"float": "1.e+30f", "int": "-999"}
    kinds = [(type_name, over) for count, type_name, over in variables for _ in range(count)]
    lines = ["netcdf history {", "dimensions:", "time = UNLIMITED ;"]
    lines += [f"{name} = {length} ;" for name, length in dimensions.items()]
    lines += ["variables:"]
    for number, kind in enumerate(random.permutation(len(kinds))):
        type_name, over = kinds[kind]
        name = f"field{number}"
        attributes = {"long_name": f'"Field {number}{" and so on" * random.integers(6)}"', "units": '"1"'}
        if over.startswith("time,"):
            attributes["cell_methods"] = '"time: mean"'
        if over.count(",") > 1:
            attributes["rank"] = over.count(",") + 1
        if type_name in fills and random.random() < fill_fraction:
            attributes["_FillValue"] = attributes["missing_value"] = fills[type_name]
        lines += [f"{type_name} {name}({over}) ;" if over else f"{type_name} {name} ;"]
        lines += [f"{name}:{key} = {value} ;" for key, value in attributes.items()]
    lines += [':title = "A generated history" ;', f":seed = {SEED} ;", "}"]
    return "\n".join(lines) + "\n"


def generate(directory):
    random = np.random.default_rng(SEED)
    atmosphere = atmosphere_maps(random)
    for name, (shape, ranks) in zip(TEXT_MAPS.values(), atmosphere):
        # ParallelIO ends a text map with a backtrace, which a reader must ignore.
        (directory / name).write_text(text_map(shape, ranks) + "\nmodel() [0x1000]\nmodel() [0x2000]\n")
    write_netcdf_maps(directory / "map_f_case_16p.nc", atmosphere)
    write_netcdf_maps(directory / "map_i_case_16p.nc", land_maps(random))
    (directory / "f_case_h0.cdl").write_text(
        history_header(random, ATMOSPHERE_DIMENSIONS, ATMOSPHERE_VARIABLES, fill_fraction=0.12))
    (directory / "i_case_h0.cdl").write_text(
        history_header(random, LAND_DIMENSIONS, LAND_VARIABLES, fill_fraction=0.97))
