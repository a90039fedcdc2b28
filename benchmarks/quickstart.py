"""Time the quickstart from an empty store, including training."""

import json
import shutil

from benchmarks.timing import REPOSITORY, build_tma_command, create_workspace, measure_seconds, print_table, run_command

MODELS = {"LSTM": "lstm-instantaneous", "BiLSTM": "bilstm-time-late"}
COLUMNS = {"range_pct": "Range error %", "course_deg": "Course error °", "speed_kt": "Speed error kt"}


def apply_plan(option: str) -> dict:
    return json.loads(run_command(*build_tma_command("apply", "quickstart.yaml", option, "--json")))


if __name__ == "__main__":
    result: dict = {}
    with create_workspace():
        shutil.copy(REPOSITORY / "plans" / "quickstart.yaml", ".")
        apply_plan("--smoke")  # This compiles the kernels, and stores nothing.
        seconds = measure_seconds(lambda: result.update(apply_plan("--fresh")))
    values = {(r["estimator"], r["metric"]): r["value"] for r in result["results"] if r["split"] == "validation"}
    rows = ([label, *(values[name, metric] for metric in COLUMNS)] for label, name in MODELS.items())
    print_table(["Network", *COLUMNS.values()], rows)
    (verdict,) = (verdict["verdict"] for verdict in result["verdicts"] if verdict["gate"] == "G2")
    print(f"\nThe plan takes {seconds:.1f} s, and G2's verdict is {verdict}.")
