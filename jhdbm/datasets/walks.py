"""Public sets of motion capture: walks from the CMU database, and Bandai Namco's first set."""

import zipfile
from itertools import product

from jhdbm.datasets import acclaim, bvh
from jhdbm.datasets.motion import Motion
from jhdbm.datasets.sources import File, Folder, Source, locate

_SITE = "http://mocap.cs.cmu.edu/subjects/137"
_WALKS = {
    **{"cat": 4, "chicken": 8, "dinosaur": 12, "drunk": 16, "gangly": 20},
    **{"graceful": 24, "normal": 29, "old man": 33, "sexy": 38, "strong": 42},
}
_SHA256 = {
    "137.asf": "01c47f541b92d94621575a5e093b6949bef4444be7402e05babac5f09d92f260",
    "137_04.amc": "60a27e5644c356ac44a195c50031a4637275b5fb7d1d1ec124a4652014d4e33a",
    "137_08.amc": "f6a4951df4595de5a352ac29391e3ee95ef7cfc05e55f0eaa3dcddc6a49c88f6",
    "137_12.amc": "e94c461ed75fb656595c1918f22a3c5b80e4c9c81590464324a7e566820e5613",
    "137_16.amc": "39a6cd60955062d5955a6f4dca9e9695f1e83c8b7d99c5e11033d44739be4624",
    "137_20.amc": "dfd7258f05ea300efb242ebab3419b7380e6c5c13753c207383d7d5a06194d8d",
    "137_24.amc": "2a5580456727ace906b064153b462ae0b4d13e3a4210cc3d7dda9238910fc78e",
    "137_29.amc": "f73f9a595e468e7e73a67ee47487415471df7d2e355f7adfae283d4ed47663ed",
    "137_33.amc": "8b6fb6508fe8343fc0ef9cad393f0148a0c23431b1b88f01c3ee687c206db38f",
    "137_38.amc": "55d636a7c757d363c5c8f9a9f1a2158184edac4928341c018ddd9492933de1f7",
    "137_42.amc": "756f9bfb05f140c51ccbb40858280968e397e863b47f17b5dd5a8d675567645a",
}

_BANDAI = (
    "https://raw.githubusercontent.com/BandaiNamcoResearchInc/Bandai-Namco-Research-Motiondataset/"
    "3c23012e5022a736046171553a27a592735122c9/dataset/Bandai-Namco-Research-Motiondataset-1/data"
)
_ACTIONS = "bow bye byebye dash guide run walk walk-back walk-left walk-right"
_STYLES = (
    "active angry childish chimpira feminine giant happy masculinity musical normal not-confident "
    "old proud sad tired"
)


def _find(source: Source, folder: Folder, archive: str) -> File:
    path = locate(source, folder, archive)
    return zipfile.Path(path, source.name) if path.suffix == ".zip" else path


def cmu_walks(folder: Folder = None) -> dict[str, Motion]:
    """Subject 137 of mocap.cs.cmu.edu, walking once in each of ten styles."""

    def find(name: str) -> File:
        source = Source("cmu-mocap", f"{_SITE}/{name}", f"sha256:{_SHA256[name]}")
        return _find(source, folder, "137.zip")

    skeleton = find("137.asf")
    return {
        style: acclaim.read_files(find(f"137_{trial:02}.amc"), skeleton, 120.0)
        for style, trial in _WALKS.items()
    }


def bandai_namco(folder: Folder = None) -> dict[tuple[str, str, int], Motion]:
    """Ten actions in fifteen styles at 30 frames a second, under (action, style, take).

    Each has take 1, and ``"walk"`` has take 2 as well. They are from the first Motiondataset of
    Bandai Namco Research Inc., whose licence, CC BY-NC 4.0, rules out commercial use.
    """
    takes = {}
    for action, style, take in product(_ACTIONS.split(), _STYLES.split(), (1, 2)):
        if take == 1 or action == "walk":
            url = f"{_BANDAI}/dataset-1_{action}_{style}_{take:03}.bvh"
            path = _find(Source("bandai-namco", url, bvh.read_file), folder, "dataset-1.zip")
            takes[action, style, take] = bvh.read_file(path)
    return takes
