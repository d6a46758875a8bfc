"""Weight files made with CDO, the same weights under ESMF's names, and the rule for applying them in NumPy."""
import subprocess

import netCDF4
import numpy as np


def open_raw(path, mode="r"):
    file = netCDF4.Dataset(path, mode)
    file.set_auto_maskandscale(False)
    return file


def cdo(*arguments):
    subprocess.run(["cdo", "-s", "-O", *map(str, arguments)], check=True, timeout=600, capture_output=True)


def make_weights(directory, method, source, destination):
    """Returns a file with one field on the source grid, and the weights."""
    template, weights = directory / f"{source}.nc", directory / f"{method}-{source}-{destination}.nc"
    conversion = "-setgridtype,unstructured" if source.startswith("gme") else "-copy"
    cdo("-f", "nc", conversion, f"-const,1,{source}", template)
    cdo(f"gen{method},{destination}", template, weights)
    return template, weights


def as_esmf(scrip, path, shuffled=True):
    with open_raw(scrip) as old, open_raw(path, "w") as new:
        new.setncatts({"map_method": old.map_method, "conventions": "NCAR-CSM", "normalization": "fracarea",
                       "title": "ESMF Offline Regridding Weight Generator", "source_grid": "a", "dest_grid": "b"})

        def add(name, dimensions, values, **attributes):
            for dimension, length in zip(dimensions, np.shape(values)):
                if dimension not in new.dimensions:
                    new.createDimension(dimension, length)
            new.createVariable(name, values.dtype, dimensions)[:] = values
            new[name].setncatts(attributes)

        for side, suffix in ("src", "a"), ("dst", "b"):
            cells = f"n_{suffix}"
            add(f"{side}_grid_dims", [f"{side}_grid_rank"], old[f"{side}_grid_dims"][:])
            add(f"mask_{suffix}", [cells], old[f"{side}_grid_imask"][:])
            add(f"frac_{suffix}", [cells], old[f"{side}_grid_frac"][:])
            count = len(new.dimensions[cells])
            area = old[f"{side}_grid_area"][:] if f"{side}_grid_area" in old.variables else np.ones(count)
            add(f"area_{suffix}", [cells], area)
            for axis, angle in ("x", "lon"), ("y", "lat"):
                centres = np.degrees(old[f"{side}_grid_center_{angle}"][:]).round(9)
                corners = old.variables.get(f"{side}_grid_corner_{angle}")
                add(f"{axis}c_{suffix}", [cells], centres, units="degrees")
                if corners is None:  # CDO leaves them out of bilinear weights, but ncremap needs them
                    signs = np.array([-1, 1, 1, -1] if axis == "x" else [-1, -1, 1, 1])
                    corners = np.radians(centres[:, None] + signs * np.diff(np.unique(centres)).min() / 2)
                add(f"{axis}v_{suffix}", [cells, f"nv_{suffix}"], np.degrees(corners[:]), units="degrees")
        order = np.random.default_rng(0).permutation(len(old["dst_address"])) if shuffled else slice(None)
        for name, original in ("row", "dst_address"), ("col", "src_address"), ("S", "remap_matrix"):
            add(name, ["n_s"], old[original][:].ravel()[order])
    return path


def matrix_of(weights):
    """With a row for each source cell."""
    with open_raw(weights) as file:
        rows, columns = file["dst_address"][:] - 1, file["src_address"][:] - 1
        matrix = np.zeros((len(file.dimensions["src_grid_size"]), len(file.dimensions["dst_grid_size"])))
        np.add.at(matrix, (columns, rows), file["remap_matrix"][:, 0])
    return matrix


def regridded(weights, values, min_area=0):
    """`values` has the flattened source grid last, and is masked where it is missing."""
    matrix = matrix_of(weights)
    with open_raw(weights) as file:
        shape, covered = file["dst_grid_dims"][:][::-1], file["dst_grid_frac"][:]
    valid = ~np.ma.getmaskarray(values) @ matrix
    with np.errstate(invalid="ignore", divide="ignore"):
        missing = (valid <= 0) | (valid / matrix.sum(0) * covered < min_area)
        result = np.ma.array(np.ma.filled(values, 0).astype("f8") @ matrix / valid, mask=missing)
    return result.reshape(*values.shape[:-1], *shape)
