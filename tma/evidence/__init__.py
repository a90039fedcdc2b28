"""Experiment provenance: stage claims, result digests, records, and the ledger of spent test splits."""
