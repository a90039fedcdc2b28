# yaml-language-server: $schema=../schemas/seeds.schema.json
schema_version: 1
reserved:
  G0: [42]
  smoke runs: [4294967295]
iterations:
  iter1: {seeds: [101], ranges: [iter1]}
  iter2: {seeds: [201, 202, 203], ranges: [iter2]}
  iter3: {seeds: [204], ranges: [iter3]}
  iter4: {seeds: [205, 206, 207], ranges: [iter3]}
  phase3: {seeds: [208, 209, 210], ranges: [phase3]}
  phase4: {seeds: [211, 212, 213], ranges: [phase4, phase4-correlated]}
  gravity: {seeds: [801, 802], ranges: []}
