"""Vocabulary: GPU code targets, findings, errors, versions."""
