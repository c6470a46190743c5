"""The report: one self-contained page with a finding, plots, tables and a transcript browser."""
