"""Run the restore check on every committed network, from an empty store. `make restore` runs this."""

import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import tma
from tests.helpers.workspaces import REPOSITORY
from tma.engine.interpreter import open_interpreter
from tma.engine.stage import select_upstream
from tma.engine.store import Store


class StopBeforeTraining(tma.Listener):
    """Stops the run as soon as a network fails to restore."""

    def __init__(self):
        self.stop = threading.Event()

    def say(self, text):
        print(text, flush=True)
        if "is not restored" in text:
            self.stop.set()


def main(scratch, jobs):
    recorded_ids = {record.manifest["id"] for record in tma.list_experiments(REPOSITORY) if record.models}
    restored_flags = []
    plans = (tma.load_plan(file) for file, diagnostics in tma.validate(REPOSITORY / "plans").items() if not diagnostics)
    for plan in (plan for plan in plans if plan.id in recorded_ids):
        trainings, listener = [name for name, stage in plan.graph.items() if stage.is_training], StopBeforeTraining()
        context = replace(plan.context, store=Store(scratch), archive=plan.open_archive())
        with open_interpreter(context, jobs=jobs, listener=listener, stop=listener.stop) as interpreter:
            interpreter.run(select_upstream(plan.graph, trainings), plan.pins)
        restored_flags += [
            name in interpreter.outcomes and interpreter.outcomes[name].entry.origin != "ran" for name in trainings
        ]
    print(f"{sum(restored_flags)} of {len(restored_flags)} networks were restored.")
    return not all(restored_flags)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(main(Path(directory), int(sys.argv[1]) if sys.argv[1:] else None))
