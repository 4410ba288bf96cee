"""GeoPackage: any layer, or all of them in one file."""

from pathlib import Path

from pyogrio.errors import DataLayerError, DataSourceError

from .frames import to_frame
from .layers import LAYERS
from .survey import Survey


def write(survey: Survey, layer: str, path: Path) -> None:
    for name in LAYERS if layer == "all" else (layer,):
        # The geometry's type is named because an empty layer has none to infer it from.
        options = {"layer": name, "geometry_type": LAYERS[name].geometry, "use_arrow": True}
        try:
            to_frame(survey, name).to_file(path, driver="GPKG", index=False, **options)
        except (DataSourceError, DataLayerError) as error:  # how GDAL tells of a full disk
            raise OSError(str(error)) from error
