"""The parts of the parquet format that import pyarrow."""
