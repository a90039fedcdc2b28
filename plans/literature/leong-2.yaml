# yaml-language-server: $schema=../../schemas/plan.schema.json
extends: leong-1.yaml
id: leong-2
description: The same estimators on Leong et al.'s second problem, a fast target that passes close.
dataset:
  seed: 502
  ranges: leong-2-published
  digests:
    validation: sha256:9fd324d054d32b469e74270bcf9f11642650b7d680dc6235bbe4cc338078f1b8
