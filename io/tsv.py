"""Tab-separated text: delimited text in which a tab is tried first."""

from tokenmill.io import csv


class Reader(csv.Reader):
    usual_separator = "\t"
