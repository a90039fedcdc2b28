"""The generated schemas of the study `scenes`."""

from tma.engine.job import import_object
from tma.plan.schema_generator import SchemaGenerator
from tma.studies.bearings.scenes.kinds import TRACKERS
from tma.studies.bearings.scenes.settings import SceneScoring, SceneSettings

COMMON = "../common.schema.json#/$defs"


def build_scene_schemas() -> dict[str, dict]:
    generator = SchemaGenerator()
    scene = {"title": "A scene"} | generator.build_class_schema(SceneSettings)
    scene["properties"] = {
        "schema_version": {"$ref": f"{COMMON}/schema_version"},
        "description": {"$ref": f"{COMMON}/description"},
        "extends": {"description": "A scene in `registry/ranges/scenes/` to start from.", "$ref": f"{COMMON}/name"},
        "ranges": {
            "description": "The single-target problem that supplies the targets and ownship.",
            "$ref": "plan.schema.json#/$defs/ranges",
        },
    } | scene["properties"]
    trackers = {kind: import_object(entry.reference) for kind, entry in TRACKERS.items()}
    return {
        "scene": scene,
        "tracker": {"title": "A multi-target tracker"} | generator.build_union_schema(trackers),
        "scoring": {"title": "The scoring of scenes"} | generator.build_class_schema(SceneScoring),
    }
