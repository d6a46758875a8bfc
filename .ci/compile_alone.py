"""Compiles each C++ source file on its own: compile_alone.py BUILD [FILE...]

The build joins a target's files into one unit, in which a file may use what only another includes.
"""
import concurrent.futures
import json
import os
import pathlib
import re
import shlex
import subprocess
import sys


def commands_by_file(build: pathlib.Path) -> dict[str, list[str]]:
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = pathlib.Path(entry["file"])
        flags = shlex.split(entry["command"].partition(" -o ")[0])
        files = re.findall(r'#include "(.+)"', unit.read_text()) if unit.suffix == ".cxx" else [str(unit)]
        commands.update({file: [*flags, "-O0", "-fsyntax-only", file] for file in files if file.endswith(".cpp")})
    return commands


def main(build: str, *files: str) -> int:
    commands = commands_by_file(pathlib.Path(build))
    chosen = [commands[os.path.abspath(file)] for file in files] or list(commands.values())
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return 1 if any(list(pool.map(subprocess.call, chosen))) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
