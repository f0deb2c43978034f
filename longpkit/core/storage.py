"""Results in NetCDF files: a group per dataset, and the kind and format version on the root."""

import json
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import pandas as pd
import xarray as xr

from longpkit import __version__
from longpkit.errors import InputError
from longpkit.files import replacing

FORMAT_VERSION = 2

Groups = dict[str, xr.Dataset]

# A file names its kind, never code. Each class here has `from_groups(groups)`.
_KINDS = {
    "fit": ("gp.fitted", "Fit"),
    "selection": ("selection.chosen", "Selection"),
    "screen": ("screen.screened", "Screen"),
    "progression": ("dpmost.course", "Progression"),
}


def save_groups(path: str | Path, kind: str, groups: Groups) -> None:
    """Write the datasets to one file, whole or not at all."""
    if not Path(path).parent.is_dir():
        raise InputError(f"Cannot save {path}: its folder does not exist. Create it first.")
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(longpkit_kind=kind, format_version=FORMAT_VERSION, written_by=__version__)
    with replacing(path) as scratch:
        scratch.write_bytes(netcdf_bytes(tree))


def netcdf_bytes(data: xr.DataTree | xr.Dataset) -> bytes:
    """The content of a NetCDF file. HDF5 never meets the disk, since a full one crashes it."""
    tree, content = data if isinstance(data, xr.DataTree) else xr.DataTree(data), BytesIO()
    # `to_netcdf` cannot write to memory while a Dask client is open.
    with h5netcdf.File(content, "w") as file:
        for node in tree.subtree:
            store = xr.backends.H5NetCDFStore(file, node.path, mode="w")
            node.to_dataset(inherit=False).dump_to_store(store)
    return content.getvalue()


def load(path: str | Path) -> Any:
    """Open a fit, a selection, a screen or a progression that `save` wrote."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            tree.load()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a saved longpkit result, or is damaged.") from error
    if tree.attrs.get("longpkit_kind") not in _KINDS:
        raise InputError(f"{path} is a NetCDF file, but not a saved longpkit result.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was saved by longpkit {tree.attrs['written_by']}, in a newer format than "
            f"this version ({__version__}) reads. Upgrade longpkit."
        )
    module, name = _KINDS[tree.attrs["longpkit_kind"]]
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    return getattr(import_module(f"longpkit.core.{module}"), name).from_groups(groups)


def to_json(value: Any) -> str:
    """JSON for settings and labels, which may hold NumPy scalars and dates."""
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def pack_frame(frame: pd.DataFrame) -> xr.Dataset:
    """A table as a dataset. Labels go into attributes, since NetCDF restricts variable names."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    columns = [*levels, *(column for _, column in frame.items())]
    described = {
        "index": list(frame.index.names),
        "columns": list(frame.columns),
        "values": [_describe(pd.Series(column)) for column in columns],
    }
    return xr.Dataset(attrs={"table": to_json(described)})


def unpack_frame(packed: xr.Dataset) -> pd.DataFrame:
    """The table that `pack_frame` was given."""
    described = json.loads(packed.attrs["table"])
    columns = [_restore(column) for column in described["values"]]
    names = described["index"]
    frame = pd.DataFrame(dict(enumerate(columns))).set_index(list(range(len(names))))
    frame.index.names, frame.columns = names, pd.Index(described["columns"])
    return frame


def _describe(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {
            "categories": _describe(pd.Series(column.cat.categories)),
            "ordered": bool(column.cat.ordered),
            "codes": column.cat.codes.tolist(),
        }
    values = column.astype(object).where(column.notna(), None)
    return {"dtype": str(column.dtype), "values": values.tolist()}


def _restore(column: dict[str, Any]) -> pd.Series:
    if "codes" in column:
        categories = pd.Index(_restore(column["categories"]))
        return pd.Series(pd.Categorical.from_codes(column["codes"], categories, column["ordered"]))
    values = [tuple(value) if isinstance(value, list) else value for value in column["values"]]
    return pd.Series(values, dtype=column["dtype"])
