"""Front ends: what turns raw inputs into the DBM's visible layer. Each is fitted once."""

from jhdbm.frontends.base import FrontEnd, Identity, Network
from jhdbm.frontends.glyphs import Glyphs
from jhdbm.frontends.linear import Standardise, Whiten, Windows
from jhdbm.frontends.photos import Patches, Photos

__all__ = [
    "FrontEnd",
    "Glyphs",
    "Identity",
    "Network",
    "Patches",
    "Photos",
    "Standardise",
    "Whiten",
    "Windows",
]
