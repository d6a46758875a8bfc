"""Runs the contenders of one row, each at its best settings."""
import sys

import report
import trial


def measure(row, field, arguments, scratch, output):
    """Runs each contender's entrants in `field`. netCDF-C checks each entrant's files once."""
    row.workload.save(scratch / "input")
    results = {label: report.Result() for label in field}
    # A model's run ends its I/O system, so each round of a rhythm is a launch.
    for launch in range(arguments.launches * (arguments.repeats if row.rhythm or row.cold else 1)):
        for label, entrant in ((label, entrant) for label, entrants in field.items() for entrant in entrants):
            print(f"  {label} [{entrant}]", file=sys.stderr)
            settings = row.driver_settings(arguments.repeats, row.orders[:entrant.most_orders])
            results[label].add(entrant, entrant.run(row.workload, scratch / "input", output, settings))
            if launch == 0 and entrant.netcdf:
                files = row.files(output)
                for path, records in files.items():
                    row.workload.check(path, records)
                results[label].add(entrant, {"size": [sum(path.stat().st_size for path in files)]})
    return results


def run_row(name, row, arguments, scratch, storage):
    """The drivers read their input from the directory `scratch`, and write into the directory `storage`."""
    output = storage / "out/file.nc"
    known = trial.BestSettings(arguments.peers / "best_settings.json")
    key = row.settings_of or name
    field, tried = {}, []
    for label, entrants in row.contenders.items():
        field[label] = entrants if len(entrants) == 1 else known.among(entrants, key, label)
        if len(entrants) > 1 and (arguments.retry_settings or not field[label]):
            field[label] = trial.finalists(row, entrants, scratch, output)
            tried.append(label)
    results = measure(row, field, arguments, scratch, output)
    if arguments.orders is None and arguments.records is None:  # on other work, other settings may win
        for label in tried:
            known.remember(map(results[label].best, filter(results[label].has, row.measures)), key, label)
    return results
