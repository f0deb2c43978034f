"""xarray and AnnData objects as tables."""

from pathlib import Path
from typing import Any

import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.shapes.matrices import Matrix
from longpkit.study.limits import check_size
from longpkit.study.tidying import names

ARRAY_FILES = (".h5ad", ".nc")


def open_array(path: Path) -> Any:
    """The AnnData in an .h5ad file, or the Dataset in a NetCDF file."""
    try:
        if path.suffix.lower() == ".nc":
            import xarray

            return xarray.load_dataset(path, decode_timedelta=False)
        import anndata

        return anndata.read_h5ad(path)
    except ImportError:
        raise InputError(f"{path.name} needs the anndata package: pip install anndata") from None
    except Exception as error:  # HDF5 and its readers raise errors of many kinds.
        raise InputError(f"{path.name} cannot be read ({error}). Save it again.") from None


def sample_table(path: Path) -> pd.DataFrame:
    """The columns of such a file among which the subject and the time are to be found."""
    data = open_array(path)
    if is_anndata(data):
        return data.obs
    short = {str(n): pd.Series(v.to_numpy()) for n, v in data.variables.items() if v.ndim == 1}
    return pd.DataFrame(short)


def is_anndata(data: Any) -> bool:
    """Told by its attributes, so that anndata need not be installed."""
    return all(hasattr(type(data), part) for part in ("obs", "var", "layers"))


def is_xarray(data: Any) -> bool:
    """Told without importing xarray."""
    return type(data).__module__.startswith("xarray.")


def _labels(about: pd.DataFrame) -> list[str] | None:
    found = names.named_like(map(str, about.columns), names.LABEL)
    return list(map(names.tidy, about[found[0]].tolist())) if found else None


def from_anndata(data: Any, layer: str | None) -> tuple[pd.DataFrame, Matrix]:
    """`obs` is the sample sheet, and `X` or a layer the matrix."""
    check_size(*data.shape)
    data = data.to_memory() if data.isbacked else data
    if not layer and data.X is None:
        raise InputError(f"The AnnData has no X. Set `value` to one of {listing(data.layers)}.")
    values = data.to_df(names.find(layer, data.layers, "layer") if layer else None)
    return data.obs, Matrix(values, _labels(data.var))


def from_xarray(
    data: Any, columns: list[str], variable: str | None
) -> tuple[pd.DataFrame, Matrix | None]:
    """Samples lie along the dimensions of the subject and the time, and targets along another.

    A Dataset with a variable for each target comes back as one wide table.
    """
    if not hasattr(data, "data_vars"):
        data = data.to_dataset(name=data.name or "value")
    known = list(map(str, data.variables))
    roles = [data[names.find(name, known, "coordinate")] for name in columns]
    along = list(dict.fromkeys(dim for role in roles for dim in role.dims)) or [*data.dims][:1]
    beyond = [dim for dim in data.dims if dim not in along]
    plain = data.drop_dims(beyond)
    samples = plain.to_dataframe(along)
    samples = samples.drop(columns=[name for name in samples.index.names if name in samples])
    found = [str(n) for n, array in data.data_vars.items() if set(along) < set(array.dims)]
    if variable:
        found = [names.find(variable, found, "variable")]
    if not found:
        measured = [name for name, array in plain.data_vars.items() if array.ndim == len(along)]
        return samples.dropna(how="all", subset=measured) if len(along) > 1 else samples, None
    array = data[found[0]]
    if len(found) > 1 or array.ndim > len(along) + 1:
        raise InputError(
            f"The targets must be one variable with one dimension beside {listing(along)}, but "
            f"there is {listing(found)} over {listing(beyond)}. Select one, or set `value`."
        )
    (across,) = (dim for dim in array.dims if dim not in along)
    check_size(len(samples), data.sizes[across])
    block = array.transpose(*along, across).to_numpy().reshape(len(samples), -1)
    values = pd.DataFrame(block, samples.index, array[across].to_numpy())
    about = {
        n: v.to_numpy() for n, v in data.variables.items() if v.dims == (across,) and n != across
    }
    # In a grid of subjects by times, a visit that never happened is a row of missing values.
    visited = values.notna().any(axis=1).to_numpy() | (len(along) == 1)
    return samples[visited], Matrix(values[visited], _labels(pd.DataFrame(about)))


def xarray_table(data: Any) -> pd.DataFrame:
    """An array that is only a matrix, or only a sample sheet."""
    if hasattr(data, "data_vars") and len(data.dims) > 1 and len(data.data_vars) == 1:
        (data,) = data.data_vars.values()
    if len(data.dims) == 1 and hasattr(data, "data_vars"):
        return data.to_dataframe()
    if hasattr(data, "data_vars") or data.ndim > 2:
        raise InputError(
            f"An array over {listing(data.dims)} cannot be matched with a sample sheet. "
            "Pass one with a dimension of samples and one of targets."
        )
    table = pd.DataFrame(data.to_pandas())
    return table if data.dims[0] in data.coords else table.rename_axis(index=None)
