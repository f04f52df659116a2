"""Front ends: what turns raw inputs into the DBM's visible layer. Each is fitted once."""

from jhdbm.frontends.base import FrontEnd, Identity, Network
from jhdbm.frontends.gait import Gait
from jhdbm.frontends.glyphs import Glyphs
from jhdbm.frontends.linear import Standardise, Whiten, Whitened, Windows
from jhdbm.frontends.photos import Intensities, Patches, Photos

__all__ = [
    "FrontEnd",
    "Gait",
    "Glyphs",
    "Identity",
    "Intensities",
    "Network",
    "Patches",
    "Photos",
    "Standardise",
    "Whiten",
    "Whitened",
    "Windows",
]
