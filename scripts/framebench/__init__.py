"""Benchmark the encoding of frames, on real spill files."""
