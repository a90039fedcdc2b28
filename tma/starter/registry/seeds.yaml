# yaml-language-server: $schema=../schemas/seeds.schema.json
# Reserve seeds here, so that one piece of work cannot use another's by mistake. For example:
#   iterations: {paper: {seeds: [5001, 5002]}}
# Your own ranges and gates go beside this file, in ranges/ and gates/.
schema_version: 1
