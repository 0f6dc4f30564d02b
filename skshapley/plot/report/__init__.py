"""An explanation as one HTML page. It needs no matplotlib, and its page no network."""

from skshapley.plot.report.page import write_report

__all__ = ["write_report"]
