# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: Forty minutes of a real ship in US waters. Run `tma prepare ships` first.
kind: tracks
file: data/ships.csv
digest: sha256:be20ffea22d6483a35f771767b7ae4b5b983e9c04bdc992f5fddb93aed982d42
bearing_sigma_deg: 1
