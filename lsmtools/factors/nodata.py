"""Decoding of nodata, for a site's layers and for rasters opened with rioxarray alike."""

import ast
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from lsmtools.errors import InputError
from lsmtools.sites.grid import NO_CLASS, get_dask_array

_NODATA_ATTRIBUTES = ("_FillValue", "nodata", "missing_value")


def decode_layer(layer: xr.DataArray) -> xr.DataArray:
    """The layer in two dimensions, with nodata as NaN, or as `NO_CLASS` if it holds classes.

    A class map from `write_map` gets its legend and its zero-based codes back.

    >>> decode_layer(xr.DataArray([[7, -9999]], attrs={"_FillValue": -9999})).values.tolist()
    [[7.0, nan]]
    """
    if layer.ndim == 3 and layer.shape[0] == 1:
        layer = layer.squeeze(layer.dims[0], drop=True)
    if layer.dtype == bool:  # a comparison keeps the attributes of its operand
        return layer
    values, attrs = layer.data, dict(layer.attrs)
    for nodata in {value for key in _NODATA_ATTRIBUTES for value in np.ravel(attrs.pop(key, []))}:
        if nodata is not None and not np.isnan(nodata := float(nodata)):
            values = values.astype(np.promote_types(values.dtype, np.float32))
            values = np.where(values == values.dtype.type(nodata), np.nan, values)
    if isinstance(attrs.get("classes"), str):  # from write_map: tags are text, codes start at 1
        attrs |= {key: ast.literal_eval(attrs[key]) for key in attrs.keys() & {"classes", "breaks"}}
        values = values.astype(np.float32) + NO_CLASS
    if "classes" in attrs and (values.dtype.kind != "i" or values.itemsize < 2):
        dtype = np.promote_types(np.int16, np.min_scalar_type(-len(attrs["classes"]) - 1))
        values = np.where(np.isnan(values), np.int16(NO_CLASS), values).astype(dtype)
    if values is layer.data:
        return layer
    decoded = layer.copy(deep=False, data=values)
    decoded.attrs = attrs
    return decoded


def decode_factors(factors: xr.Dataset) -> xr.Dataset:
    """`decode_layer` of every factor."""
    return xr.Dataset({name: decode_layer(layer) for name, layer in factors.items()})


def decode_values(layer: xr.DataArray) -> xr.DataArray:
    """The layer as numbers with NaN for nodata. Classes become their codes."""
    if "classes" not in layer.attrs or layer.dtype == bool:
        return decode_layer(layer)
    if layer.dtype.kind != "f" or isinstance(layer.attrs["classes"], str):
        layer = decode_layer(layer)
    else:  # arithmetic keeps the legend, so that these may be fractions and no longer codes
        layer = decode_layer(_drop_legend(layer))
    return _drop_legend(layer.where(layer != NO_CLASS))


def decode_mask(mask: xr.DataArray) -> xr.DataArray:
    """True where `mask` is neither zero nor nodata. As plain booleans, NaN and 255 are true."""
    values = decode_values(mask)
    return values if values.dtype == bool else values.notnull() & (values != 0)


def mask_cells(layer: xr.DataArray, within: xr.DataArray | None, nodata: Any) -> da.Array:
    """The cells of a decoded layer, with `nodata` outside the mask `within`."""
    values = get_dask_array(layer)
    if within is None:
        return values
    within = decode_mask(within)
    if within.shape != layer.shape:
        raise InputError(f"within must have the layer's shape {layer.shape}, got {within.shape}.")
    return da.where(get_dask_array(within).rechunk(values.chunks), values, nodata)


def _drop_legend(layer: xr.DataArray) -> xr.DataArray:
    result = layer.copy(deep=False)
    result.attrs = {key: value for key, value in layer.attrs.items() if key != "classes"}
    return result
