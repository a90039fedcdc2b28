"""Migration of version 1 files, in the cases that `fixtures/released` does not contain."""

import shutil

from tma.engine.canonical import read_json, write_json
from tma.evidence.records import Record

JUDGED_RECORD, FAILED_GATE = "experiments/judged/001-779ade6a", "gate/better/test/mine"


def test_a_version_1_reproduction_gets_the_first_verdicts(released):
    directory = shutil.copytree(released.root / JUDGED_RECORD, released.root / "experiments/judged/002-00000000")
    manifest = read_json(directory / "manifest.json")
    manifest["spends"][0]["reproduction_of"] = JUDGED_RECORD
    write_json(directory / "manifest.json", manifest)
    verdict_path = directory / manifest["stages"][FAILED_GATE]["recorded"]["verdict.json"]
    write_json(verdict_path, read_json(verdict_path) | {"verdict": "pass"})

    record = Record(directory)
    verdict = next(verdict for verdict in record.verdicts if verdict["stage"] == FAILED_GATE)
    assert (verdict["verdict"], verdict["reproduced_verdict"]) == ("fail", "pass")
    assert record.stored_manifest == manifest
