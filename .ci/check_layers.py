"""Fails if a source file includes one of a later layer, or if a folder or a header breaks the layout's rules."""
import collections
import pathlib
import re
import subprocess
import sys

# Within each part, a folder may include those that stand before it. A file belongs to the longest match.
LAYERS = {
    "proto": ["include", "base", "paths", "model", "resident", "streams", "wire", "net"],
    "clientlib": ["include", "maps", "core/connection", "core", "guard", "streams", "c", "python", "pio", "fortran",
                  "netcdf/interposing", "netcdf/serving", "netcdf/netcdf_c", "netcdf/pnetcdf", "netcdf",
                  "examples"],
    "server": ["system", "telemetry", "codec", "transport", "rearrange", "regrid", "streams", "storage/files",
               "storage/file_systems", "storage/values", "storage/journal", "storage/backend", "storage/classic",
               "storage/hdf5", "storage", "steps", "jobs", "sequencer", "local", "forecast", "doctor", ""],
    "launch": ["cli", "supervise", "tools/maps", "tools/ranks", "tools/bench", "tools/copy", "tools/plan", "tools", ""],
}
OTHER_PARTS_SEEN: dict[str, list[str]] = {
    "proto": [], "clientlib": ["proto"], "server": ["proto"], "launch": ["proto", "clientlib", "server"]}
MOST_FILES_IN_A_FOLDER = 24


def layer_of(path: str) -> int:
    part, _, rest = path.partition("/")
    folders = [folder for folder in LAYERS[part] if not folder or rest.startswith(folder + "/")]
    return LAYERS[part].index(max(folders, key=len))


def may_include(path: str, included: str) -> bool:
    part, other = path.split("/")[0], included.split("/")[0]
    if other == part and not included.endswith(".pb.h"):  # generated messages are plain data, below every layer
        return layer_of(included) <= layer_of(path)
    return other not in LAYERS or other in [part, *OTHER_PARTS_SEEN[part]]


def faults_of(path: str) -> list[str]:
    text = pathlib.Path(path).read_text()
    faults = [f"includes {included}, which is in a later layer"
              for included in re.findall(r'^#include "(.+)"', text, re.MULTILINE) if not may_include(path, included)]
    if re.search(r"^#include <(hdf5|pnetcdf)", text, re.MULTILINE) and not path.startswith("server/storage/"):
        faults.append("includes a file format's library, as only server/storage may")
    if path.endswith(".hpp") and not text.startswith("//"):
        faults.append("does not begin with a line that says what it is for")
    return faults


def main() -> int:
    paths = subprocess.check_output(["git", "ls-files", *LAYERS], text=True).splitlines()
    faults = [f"{path}: {fault}" for path in paths if path.endswith((".cpp", ".hpp")) for fault in faults_of(path)]
    folders = collections.Counter(pathlib.Path(path).parent for path in paths)
    faults += [f"{folder}: holds {count} files" for folder, count in folders.items() if count > MOST_FILES_IN_A_FOLDER]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
