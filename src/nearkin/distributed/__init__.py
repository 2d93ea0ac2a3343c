"""Search and prediction on a Dask cluster. This layer only splits, calls and merges."""

try:
    import dask.array
    import dask.dataframe
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"nearkin.distributed needs Dask ({error.name} is missing). "
        "Run: pip install 'nearkin[dask]'"
    ) from None

from nearkin.distributed.index import DaskIndex
from nearkin.distributed.models import predict

__all__ = ["DaskIndex", "predict"]
