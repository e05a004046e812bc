"""Pyramidal slides laid together from labelled patches: real tissue with a known answer."""

import imagecodecs
import numpy as np
import shapely
import tifffile

GLASS, NORMAL, TUMOUR = -1, 0, 1
_TILE = 256


def lymph_node(cells):
    """A round section with two metastases, one of which has normal tissue inside it."""
    rows, columns = (np.indices((cells, cells)) + 0.5) / cells

    def disc(row, column, radius):
        return np.hypot(rows - row, columns - column) < radius

    layout = np.where(disc(0.5, 0.5, 0.47), NORMAL, GLASS)
    layout[disc(0.38, 0.4, 0.22) & ~disc(0.38, 0.4, 0.08) | disc(0.75, 0.65, 0.1)] = TUMOUR
    return layout


def write_slide(path, layout, normal, tumour, mpp, seed=0, downsamples=(1, 4, 16), codec="jpeg"):
    """Fill each cell of the layout with a random patch of its class."""
    rng, side = np.random.default_rng(seed), normal.shape[1]
    pool = np.concatenate([np.full_like(normal[:1], 243), normal, tumour])
    picks = np.select(
        [layout == NORMAL, layout == TUMOUR],
        [1 + rng.integers(len(normal), size=layout.shape),
         1 + len(normal) + rng.integers(len(tumour), size=layout.shape)],
    )  # fmt: skip
    encode = {
        "jpeg": lambda tile: imagecodecs.jpeg_encode(tile, 90),
        "zlib": imagecodecs.zlib_encode,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for factor in downsamples:
            small = side // factor
            cells = pool
            if factor > 1:
                blocks = pool.reshape(-1, small, factor, small, factor, 3)
                cells = (blocks.sum((2, 4), np.uint32) // factor**2).astype(np.uint8)
            file.write(
                map(encode[codec], _tiles(cells, picks)),
                shape=(*np.multiply(layout.shape, small), 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression=codec,
                photometric="ycbcr" if codec == "jpeg" else "rgb",
                subfiletype=int(factor > 1),
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def _tiles(cells, picks):
    side = cells.shape[1]
    height, width = np.multiply(picks.shape, side)
    for top in range(0, height, _TILE):
        rows = cells[picks[top // side : (top + _TILE) // side + 1]]
        band = rows.swapaxes(1, 2).reshape(-1, width, 3)[top % side :][:_TILE]
        band = np.pad(band, [(0, _TILE - len(band)), (0, -width % _TILE), (0, 0)], "edge")
        for left in range(0, width, _TILE):
            yield np.ascontiguousarray(band[:, left : left + _TILE])


def tumour_polygons(layout, side):
    rows, columns = np.nonzero(layout == TUMOUR)
    cells = shapely.box(columns, rows, columns + 1, rows + 1)
    return shapely.get_parts(shapely.transform(shapely.union_all(cells), lambda xy: xy * side))


def asap_xml(regions):
    """`regions` are pairs of a group and its vertices."""
    annotations = [
        f'<Annotation Name="{number}" Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for number, (group, points) in enumerate(regions)
    ]
    return f"<ASAP_Annotations><Annotations>{''.join(annotations)}</Annotations></ASAP_Annotations>"


def write_outlines(path, layout, side):
    """As Camelyon16 has them: each hole is an outline of its own, in the group ``_2``."""
    regions = []
    for polygon in tumour_polygons(layout, side):
        regions += [("_0", polygon.exterior.coords), *(("_2", h.coords) for h in polygon.interiors)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(asap_xml(regions))


def true_labels(layout, side, table):
    """The classes of the cells under each patch: the least and the greatest."""
    spans = [
        layout[
            y // side : int(y + extent - 1) // side + 1, x // side : int(x + extent - 1) // side + 1
        ]
        for x, y, extent in table[["x", "y", "extent"]].itertuples(index=False)
    ]
    return np.array([[span.min(), span.max()] for span in spans]).T
