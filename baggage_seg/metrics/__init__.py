"""Scores of masks against labels."""

from baggage_seg.metrics.scan_score import Overlap, ScanScore, score_scan
from baggage_seg.metrics.summary import quality, summarise

__all__ = ["Overlap", "ScanScore", "quality", "score_scan", "summarise"]
