"""Arrays, frames, Dask collections and files on a cluster, each seen as a table."""
