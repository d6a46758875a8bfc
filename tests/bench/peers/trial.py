"""Finds a contender's best settings, and remembers them from one comparison to the next."""
import dataclasses
import json
import shutil
import sys

RECORDS = 2
TIMEOUT = 15  # seconds
MARGIN = 1.25  # a setting that takes this many times the best one's time is no finalist


def finalists(row, entrants, scratch, output):
    """The two settings that block least, and the one that reads fastest, in one short timed round each."""
    workload = dataclasses.replace(row.workload, frames=min(RECORDS, row.workload.frames))
    workload.save(scratch / "trial")
    orders = row.orders[:min(1, entrants[0].most_orders)]
    settings = row.driver_settings(1, orders)
    times = {}
    for entrant in entrants:
        try:
            times[entrant] = entrant.run(workload, scratch / "trial", output, settings, TIMEOUT)
            outcome = ", ".join(f"{measure} {times[entrant][measure][0]:.3f} s" for measure in ("blocked", *orders))
        except RuntimeError:
            outcome = "too slow, or failed"
        print(f"  trial of {entrant.driver.name} [{entrant}]: {outcome}", file=sys.stderr)
    shutil.rmtree(scratch / "trial")
    if not times:
        raise RuntimeError(f"no setting of {entrants[0].driver.name} finished its trial")
    chosen = set()
    for measure, places in ({"blocked": 2} | dict.fromkeys(orders, 1)).items():
        seconds = {entrant: each[measure][0] for entrant, each in times.items()}
        ranking = sorted(seconds, key=seconds.get)[:places]
        chosen.update(entrant for entrant in ranking if seconds[entrant] < MARGIN * seconds[ranking[0]])
    return [entrant for entrant in entrants if entrant in chosen]


class BestSettings:
    """A JSON file of the settings that won, by trial and contender."""

    def __init__(self, path):
        self.path = path
        self.trials = json.loads(path.read_text()) if path.exists() else {}

    def among(self, entrants, trial, label):
        return [entrant for entrant in entrants if str(entrant) in self.trials.get(trial, {}).get(label, ())]

    def remember(self, winners, trial, label):
        self.trials.setdefault(trial, {})[label] = sorted({str(entrant) for entrant in winners})
        self.path.write_text(json.dumps(self.trials, indent=2) + "\n")
