"""Parallel netCDF input and output through a Millrace server.

Calls are collective unless they say otherwise: every rank of the job makes them, in the same order.
"""
from ._connection import Connection, Statistics, connect, fresh_job_id
from ._decomposition import Box, Decomposition
from ._errors import Error, ErrorCode
from ._file import File, Pending
from ._metadata import Dimension, Group
from ._native import version as __version__
from ._server import LocalServer, local_server
from ._streams import Field, Grid, Streams
from ._variable import Variable

__all__ = [
    "Box", "Connection", "Decomposition", "Dimension", "Error", "ErrorCode", "Field", "File", "Grid", "Group",
    "LocalServer", "Pending", "Statistics", "Streams", "Variable", "__version__", "connect", "fresh_job_id",
    "local_server",
]
