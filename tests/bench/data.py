"""The inputs: generated from fixed seeds, each when a row first asks for it."""

import hashlib
import random
import subprocess
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# In a wide tree, a folder and its files make this many entries.
FOLDER_ENTRIES = 1000

CSV_HEADER = "order_id,placed_at,customer,email,country,sku,quantity,price,status,note\n"
COUNTRIES = ("US", "US", "US", "DE", "GB", "FR", "IN", "BR", "JP", "CA", "AU", "MX", "NL", "SE")
STATUSES = ("delivered", "delivered", "delivered", "shipped", "pending", "returned", "cancelled")
SYLLABLES = [start + end for start in "bdfghklmnprstvw" for end in ("a", "en", "i", "or", "u")]


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    sha256: str


@dataclass(frozen=True)
class Tree:
    """A folder, and its files by their paths in it."""

    folder: Path
    files: dict[str, File]

    @property
    def digests(self) -> dict[str, str]:
        return {name: file.sha256 for name, file in self.files.items()}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())


@dataclass(frozen=True)
class Archive:
    """A ZIP, and its entries in order, as files in `folder`."""

    path: Path
    folder: Path
    entries: dict[str, File]

    @property
    def digests(self) -> dict[str, str]:
        return {name: entry.sha256 for name, entry in self.entries.items()}

    @property
    def tree(self) -> Tree:
        return Tree(self.folder, self.entries)

    @property
    def unpacked_size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    def sha256_of_all(self) -> str:
        digest = hashlib.sha256()
        for entry in self.entries.values():
            digest.update(entry.path.read_bytes())
        return digest.hexdigest()


class Data:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder
        self.scale = scale

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    @cached_property
    def small_file(self) -> File:
        return _write(self.folder / "small.bin", _noise(4 * KIB, seed=0))

    @cached_property
    def medium_file(self) -> File:
        return _write(self.folder / "medium.bin", _noise(self.scaled(256 * MIB), seed=3))

    @cached_property
    def modest_file(self) -> File:
        return _write(self.folder / "modest.bin", _noise(self.scaled(64 * MIB), seed=4))

    @cached_property
    def large_file(self) -> File:
        return _write(self.folder / "large.bin", _noise(self.scaled(GIB), seed=1))

    @cached_property
    def huge_file(self) -> File:
        return _write(self.folder / "huge.bin", _noise(self.scaled(5 * GIB), seed=2))

    @cached_property
    def small_tree(self) -> Tree:
        return self._tree("small-tree", [4 * KIB] * self.scaled(2000))

    @cached_property
    def thousand_tree(self) -> Tree:
        return self._tree("thousand-tree", [4 * KIB] * self.scaled(1000))

    @cached_property
    def hundred_tree(self) -> Tree:
        return self._tree("hundred-tree", [4 * KIB] * self.scaled(100))

    @cached_property
    def forty_tree(self) -> Tree:
        return self._tree("forty-tree", [4 * KIB] * self.scaled(40))

    @cached_property
    def bushy_tree(self) -> Tree:
        """Three levels of folders, with one file in each of the 75 lowest."""
        names = (f"{n % 5}/{n // 5 % 5}/{n // 25}/part" for n in range(self.scaled(75)))
        return self._named("bushy-tree", names).tree

    @cached_property
    def bulky_tree(self) -> Tree:
        return self._tree("bulky-tree", [self.scaled(50 * MIB)] * 4)

    @cached_property
    def mixed_tree(self) -> Tree:
        """Most of the files are small, and most of the bytes are in a few."""
        small = [(1 + n % 64) * KIB for n in range(self.scaled(256))]
        medium = [(1 + n % 4) * MIB for n in range(self.scaled(40))]
        return self._tree("mixed-tree", [*small, *medium, *[self.scaled(96 * MIB)] * 4])

    def wide_tree(self, entries: int) -> Path:
        """A folder with this many folders and empty files below it."""
        top = self.folder / f"wide-{entries}"
        if not top.exists():
            for n in range(entries):
                folder = top / f"folder-{n // FOLDER_ENTRIES:04}"
                if n % FOLDER_ENTRIES == 0:
                    folder.mkdir(parents=True)
                else:
                    (folder / f"part-{n:07}").write_bytes(b"")
        return top

    @cached_property
    def csv_zip(self) -> Archive:
        return self._archive("orders", 32, "csv", "-6", self._orders)

    @cached_property
    def _order_lines(self) -> list[bytes]:
        return list(_csv(self.scaled(255_000_000 // 32), seed=0))

    def _orders(self, n: int) -> list[bytes]:
        """The same orders from another start, which is far quicker than making new ones."""
        header, *lines = self._order_lines
        start = n * len(lines) // 32
        return [header, b"".join(lines[start:]), b"".join(lines[:start])]

    @cached_property
    def noise_zip(self) -> Archive:
        size = self.scaled(2 * MIB)
        return self._deflated("noise", ((f"{n}.bin", _noise(size, seed=n)) for n in range(32)))

    @cached_property
    def one_entry_zip(self) -> Archive:
        chunks = (chunk for n in range(32) for chunk in self._orders(n))
        return self._deflated("one-entry", [("orders.csv", chunks)])

    @cached_property
    def tiny_zip(self) -> Archive:
        return self._named("tiny", (f"{n // 1000}/{n}" for n in range(self.scaled(100_000))))

    @cached_property
    def deep_zip(self) -> Archive:
        """Ten files in each of 100 folders, each inside the last."""
        return self._named("deep", (f"{'in/' * (n // 10)}{n}" for n in range(self.scaled(1000))))

    @cached_property
    def long_names_zip(self) -> Archive:
        """Folders and files whose names have 250 bytes."""
        stem = "a long name, " * 19
        names = (f"{stem}{n % 10:03}/{stem[:-1]}{n:04}" for n in range(self.scaled(2000)))
        return self._named("long-names", names)

    @cached_property
    def one_file_zip(self) -> Archive:
        return self._deflated("one-file", [("0.bin", _noise(4 * KIB, seed=0))])

    @cached_property
    def assorted_zip(self) -> Archive:
        sizes = [4 * KIB] * self.scaled(1000) + [self.scaled(16 * MIB)]
        files = ((f"{n}.bin", _noise(size, seed=n)) for n, size in enumerate(sizes))
        return self._deflated("assorted", files)

    @cached_property
    def stored_zip(self) -> Archive:
        count = self.scaled(2000)
        return self._archive("stored", count, "bin", "-0", lambda n: _noise(4 * KIB, seed=n))

    @cached_property
    def many_zip(self) -> Archive:
        count = self.scaled(10_000)
        return self._archive("many", count, "csv", "-6", lambda n: _csv(KIB + n % KIB, seed=n))

    @cached_property
    def large_zip(self) -> tuple[Path, File]:
        """A ZIP of 1 GiB, and the CSV file of 1 MiB that is in the middle of it."""
        path = self.folder / "large.zip"
        wanted = _write(self.folder / "wanted.csv", _csv(MIB, seed=0))
        with zipfile.ZipFile(path, "w") as archive:
            for n in range(1024):
                if n == 512:
                    archive.write(wanted.path, wanted.path.name, zipfile.ZIP_DEFLATED)
                archive.writestr(f"other-{n:04}.bin", b"".join(_noise(self.scaled(MIB), seed=n)))
        return path, wanted

    def _tree(self, name: str, sizes: list[int]) -> Tree:
        folder, files = self.folder / name, {}
        for n, size in enumerate(sizes):
            relative = f"year-{n % 4}/month-{n % 5}/part-{n:05}.bin"
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            files[relative] = _write(folder / relative, _noise(size, seed=n))
        return Tree(folder, files)

    def _named(self, name: str, paths: Iterable[str]) -> Archive:
        return self._deflated(name, ((path, [b"%d\n" % n]) for n, path in enumerate(paths)))

    def _deflated(self, name: str, files: Iterable[tuple[str, Iterable[bytes]]]) -> Archive:
        """Every entry is deflated, even one that `zip` would store."""
        folder, path, entries = self.folder / name, self.folder / f"{name}.zip", {}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for relative, chunks in files:
                (folder / relative).parent.mkdir(parents=True, exist_ok=True)
                entries[relative] = _write(folder / relative, chunks)
                archive.write(folder / relative, relative)
        return Archive(path, folder, entries)

    def _archive(
        self, name: str, count: int, kind: str, level: str, make: Callable[[int], Iterable[bytes]]
    ) -> Archive:
        folder, path = self.folder / name, self.folder / f"{name}.zip"
        folder.mkdir()
        files = (_write(folder / f"part-{n:05}.{kind}", make(n)) for n in range(count))
        entries = {file.path.name: file for file in files}
        names = "\n".join(entries).encode()
        subprocess.run(["zip", "-q", level, path, "-@"], cwd=folder, input=names, check=True)
        return Archive(path, folder, entries)


def _write(path: Path, chunks: Iterable[bytes]) -> File:
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            digest.update(chunk)
        return File(path, file.tell(), digest.hexdigest())


def _noise(size: int, seed: int) -> Iterator[bytes]:
    """Past 32 MiB, slices from anywhere in a pool: quick to make, and as hard to deflate."""
    rng = random.Random(seed)
    pool = rng.randbytes(min(size, 32 * MIB))
    if size == len(pool):
        yield pool
        return
    for offset in range(0, size, MIB):
        start = rng.randrange(len(pool) - MIB)
        yield pool[start : start + min(MIB, size - offset)]


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(SYLLABLES, k=rng.randint(1, 4)))


_VOCABULARY = [_word(random.Random(seed)) for seed in range(2000)]


def _csv(size: int, seed: int) -> Iterator[bytes]:
    """Orders with ids, times, names and free text, so that they deflate as real exports do."""
    rng = random.Random(seed)

    def word() -> str:
        # Skewed as a language is: a few words are common and most are rare.
        return _VOCABULARY[int(len(_VOCABULARY) * rng.random() ** 4)]

    order = rng.randrange(10**8, 10**9)
    placed = datetime(2024, 1, 1) + timedelta(hours=seed)
    line = CSV_HEADER
    while size > 0:
        yield line.encode()
        size -= len(line)
        order += rng.randint(1, 3)
        placed += timedelta(seconds=rng.randrange(20))
        first, last = word(), word()
        note = " ".join(word() for _ in range(rng.randrange(6)))
        line = (
            f"{order},{placed.isoformat()}Z,{first.title()} {last.title()},"
            f"{first}.{last}@example.com,{rng.choice(COUNTRIES)},SKU-{rng.randrange(5000):05},"
            f"{int(rng.expovariate(0.5)) + 1},{rng.lognormvariate(3, 1):.2f},"
            f'{rng.choice(STATUSES)},"{note}"\n'
        )
