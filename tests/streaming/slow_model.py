"""The streamer as docs/streaming.md describes it, in sets and loops, with nothing incremental.

A tile is (mip, texture, y, x). Tile shapes come from Microsoft's table, not from the package.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import count, product
from math import ceil, floor, inf, prod

TILE_SHAPES = {"BC7_UNORM": (256, 256), "BC1_UNORM": (512, 256), "R8G8B8A8_UNORM": (128, 128)}
GRACE = 8
FINER_FRAMES = 20


class Tiles:
    """The tiles of one texture."""

    def __init__(self, number, texture, region, tail):
        self.number, self.texture, self.region = number, texture, region
        self.shape = width, height = TILE_SHAPES[texture.format]
        sizes = [texture.mip_size(mip) for mip in range(texture.mips)]
        self.grids = [
            (ceil(w / width), ceil(h / height)) for w, h in sizes if w >= width and h >= height
        ]
        self.tail = tail
        if len(self.grids) == texture.mips:
            columns, rows = self.grids.pop()
            self.tail = columns * rows

    def under(self, x, y, mip):
        """The tile of a mip that is under tile (x, y) of mip 0."""
        columns, rows = self.grids[mip]
        return mip, self.number, min(y >> mip, rows - 1), min(x >> mip, columns - 1)

    def wanted(self, cells, bias):
        tiles = set()
        for row, values in enumerate(cells.tolist()):
            for column, value in enumerate(values):
                if value != 255:
                    finest = max(0, min(value, self.texture.mips - 1) + bias)
                    spans = product(self._span(column, 0), self._span(row, 1))
                    mips = range(finest, len(self.grids))
                    tiles |= {self.under(x, y, mip) for x, y in spans for mip in mips}
        return tiles

    def _span(self, cell, axis):
        side, whole = self.region[axis], (self.texture.width, self.texture.height)[axis]
        last_texel = min((cell + 1) * side, whole) - 1
        return range(cell * side // self.shape[axis], last_texel // self.shape[axis] + 1)

    def parent(self, tile):
        mip, _, y, x = tile
        return self.under(x << mip, y << mip, mip + 1) if mip + 1 < len(self.grids) else None

    def around(self, tile):
        mip, _, y, x = tile
        return self._existing(mip, product((y - 1, y, y + 1), (x - 1, x, x + 1)))

    def below(self, tile):
        mip, _, y, x = tile
        places = product((2 * y, 2 * y + 1), (2 * x, 2 * x + 1))
        return self._existing(mip - 1, places) if mip else set()

    def _existing(self, mip, places):
        columns, rows = self.grids[mip]
        return {(mip, self.number, y, x) for y, x in places if 0 <= y < rows and 0 <= x < columns}

    def clamp(self, x, y, resident):
        mip = len(self.grids)
        while mip and self.under(x, y, mip - 1) in resident:
            mip -= 1
        return mip


@dataclass
class Stay:
    tile: tuple
    slot: int
    wanted: int
    requested: int
    start: int
    stop: float = inf
    ending: str = "kept"
    turn: int = 0  # when it was loaded for being wanted, or taken from the prefetches
    prefetch: str = "no"
    guessed: int = 0


def coarse_first(tiles):
    return sorted(tiles, key=lambda tile: (-tile[0], tile))


class SlowStreamer:
    def __init__(self, textures, options, oracle=None):
        """An `oracle` gives the tiles to prefetch in a frame, in place of the options' policies."""
        self.textures, self.options, self.oracle = textures, options, oracle
        self.ahead, self.refined, self.news, self.cuts = {}, [], [], set()
        self.tails = sum(texture.tail for texture in textures)
        self.slots = inf if options["pool_bytes"] is None else options["pool_bytes"] // 65536
        self.per_heap = options["heap_size"] // 65536
        self.reports = [set() for _ in textures]
        self.wanted, self.since, self.held, self.stays, self.totals = set(), {}, {}, [], []
        self.frame, self.queue, self.missing = 0, [], set()
        self.residents, self.missings = [], []
        self.whole_mips, self.retiring_mips = set(), []

    def step(self, maps):
        """One frame. A map is None if its texture gave no report."""
        self.frame = len(self.totals)
        self.read(maps)
        delay = self.options["evict_after"]
        for tile in self._idle():
            if delay is not None and self.frame - self.since[tile] >= delay and self._can_go(tile):
                self._evict(tile, "timeout")
        self._make_room()
        guesses = self.oracle(self.frame) if self.oracle else self._guesses()
        self._expire(guesses)
        self._prefetch(guesses, self._issue())
        self._count()
        self.totals[-1]["unreported"] = sum(cells is None for cells in maps)
        self.totals[-1]["whole_mip_used_bytes"] = self._hold_whole_mips() * 65536

    def _hold_whole_mips(self):
        """A mip stays while any of its tiles does, and then waits for the frames in flight."""
        held = {tile[:2] for tile in self.held}
        free_at = self.frame + self.options["frames_in_flight"]
        self.retiring_mips += [(level, free_at) for level in self.whole_mips - held]
        self.whole_mips = held
        levels = [*held, *(level for level, free_at in self.retiring_mips if self.frame < free_at)]
        return self.tails + sum(prod(self.textures[texture].grids[mip]) for mip, texture in levels)

    def read(self, maps):
        for texture, cells in zip(self.textures, maps, strict=True):
            if cells is not None:
                self.reports[texture.number] = texture.wanted(cells, self.options["bias"])
        wanted = set().union(*self.reports)
        self.since |= dict.fromkeys(wanted ^ self.wanted, self.frame)
        self.queue = [tile for tile in self.queue if tile in wanted]
        self.queue += sorted(wanted - self.wanted - self.held.keys())
        new = wanted - self.wanted
        self.news.append(coarse_first(new))
        self.refined.append({t for t in new if self.textures[t[1]].parent(t) in self.wanted})
        if len(new) > len(wanted) / 2:
            self.cuts.add(self.frame)
        self.wanted = wanted

    def _guesses(self):
        policies, tiles = self.options.get("prefetch") or (), set()
        for tile in self.wanted:
            if "neighbours" in policies:
                tiles |= self.textures[tile[1]].around(tile)
            if "finer" in policies and any(tile in each for each in self.refined[-FINER_FRAMES:]):
                tiles |= self.textures[tile[1]].below(tile)
        return coarse_first(tiles - self.wanted)

    def _expire(self, guesses):
        for tile, stay in list(self.ahead.items()):
            if tile in guesses:
                stay.guessed = self.frame
            if self.frame - stay.guessed >= self.options["latency"] + 5 and tile not in self.wanted:
                self._drop(tile)

    def _drop(self, tile):
        stay = self.ahead.pop(tile)
        stay.wanted = stay.start = stay.stop = self.frame
        stay.prefetch, stay.ending = "wasted", "dropped"

    def _prefetch(self, guesses, reads):
        for tile in guesses:
            if tile in self.held or tile in self.wanted or tile in self.ahead:
                continue
            if not reads or self._staged("no", "used", "pending") >= self._staging_tiles():
                return
            if len(self._taken()) >= self.slots:
                return
            stay = Stay(tile, self._free_slot(), inf, self.frame, inf, guessed=self.frame)
            stay.prefetch, self.ahead[tile], reads = "pending", stay, reads - 1
            self.stays.append(stay)

    def _idle(self):
        return sorted(self.held.keys() - self.wanted, key=lambda tile: (self.since[tile], tile))

    def _in_turn(self):
        return sorted(self.queue, key=lambda tile: -tile[0])

    def _can_go(self, tile):
        has_child = any(self.textures[other[1]].parent(other) == tile for other in self.held)
        return self.held[tile].turn + self.options["latency"] < self.frame and not has_child

    def _evict(self, tile, ending):
        stay = self.held.pop(tile)
        stay.stop, stay.ending = self.frame, ending
        if tile in self.wanted:
            self.since[tile] = self.frame
            self.queue.append(tile)

    def _allowance(self, frame):
        options = self.options
        most = min(options["max_loads_per_frame"] or 10**6, self._staging_tiles())
        if options["bandwidth"] is None:
            return most
        rate = min(Fraction(options["bandwidth"] * options["compression"], 60 * 65536), most)
        return floor((frame + 1) * rate) - floor(frame * rate)

    def _staging_tiles(self):
        return (self.options["staging_bytes"] or 2**40) // 65536

    def _make_room(self):
        soon = range(self.frame, self.frame + self.options["frames_in_flight"] + 1)
        turns = sum(map(self._allowance, soon))
        for place in range(turns):
            queue = self._in_turn()
            if place >= len(queue):
                return
            if self.slots - self.tails - len(self.held) <= place:
                victim = self._victim(queue[place][0])
                if victim is None:
                    return
                self._evict(victim, "displaced" if victim in self.wanted else "pressure")

    def _victim(self, for_mip):
        too_small = len(self.wanted) > self.slots - self.tails
        for tile in self._idle():
            protected = too_small and self.frame - self.since[tile] < GRACE and tile[0] >= for_mip
            if not protected and self._can_go(tile):
                return tile
        finest = min(self.held, key=lambda tile: tile[0], default=None)
        if too_small and finest and finest[0] < for_mip and self._can_go(finest):
            return finest
        return None

    def _in_pool(self):
        """Nothing samples a prefetch that was not used, so its slot needs no wait."""
        wait = self.options["frames_in_flight"]
        return [s for s in self.stays if s.prefetch != "wasted" and self.frame < s.stop + wait]

    def _taken(self):
        return set(range(self.tails)) | {stay.slot for stay in self._in_pool()} - {None}

    def _free_slot(self):
        taken = self._taken()
        room = self._heap_slots(taken) - taken
        return min(room) if room else next(slot for slot in count() if slot not in taken)

    def _is_staged(self, stay):
        hold = max(1, self.options["latency"] - self.options["frames_in_flight"])
        return stay.requested > self.frame - hold

    def _staged(self, *kinds):
        return sum(self._is_staged(stay) and stay.prefetch in kinds for stay in self.stays)

    def _issue(self):
        """Wanted tiles, to which the room of prefetches is free. Gives the reads that are left."""
        reads, self.blocked, has_stopped = self._allowance(self.frame), False, False
        free = self.slots - self.tails - len(self._in_pool()) + len(self.ahead)
        may_pass = len(self.queue) <= free
        for tile in self._in_turn():
            early, parent = self.ahead.get(tile), self.textures[tile[1]].parent(tile)
            has_staging = self._staged("no", "used") < self._staging_tiles()
            if not (
                (has_staging or not self._is_staged(early)) if early else has_staging and reads
            ):
                has_stopped = True
            elif may_pass or not has_stopped:
                if not free:
                    self.blocked = True
                    break
                if parent is None or parent in self.held:
                    self._load(tile, parent)
                    free, reads = free - 1, reads - (not early)
        self._give_way()
        for stay in self.stays:
            if stay.slot is None:
                stay.slot = self._free_slot()
        return reads

    def _load(self, tile, parent):
        if stay := self.ahead.pop(tile, None):
            stay.prefetch = "used"
        else:
            self.stays.append(stay := Stay(tile, None, 0, self.frame, 0))
        stay.wanted, stay.turn = self.since[tile], self.frame
        after = self.held[parent].start if parent else 0
        stay.start = max(self.frame, stay.requested + self.options["latency"], after)
        self.held[tile] = stay
        self.queue.remove(tile)

    def _give_way(self):
        newest_first = reversed(self.ahead)
        for tile in sorted(newest_first, key=lambda tile: tile in self.wanted):
            lacks_staging = self._staged("no", "used", "pending") > self._staging_tiles()
            lacks_slots = self.tails + len(self._in_pool()) > self.slots
            if lacks_slots or (lacks_staging and self._is_staged(self.ahead[tile])):
                self._drop(tile)

    def _heap_slots(self, taken):
        firsts = {slot - slot % self.per_heap for slot in taken}
        return {s for f in firsts for s in range(f, f + self.per_heap) if s < self.slots}

    def _count(self):
        resident = {tile for tile, stay in self.held.items() if stay.start <= self.frame}
        missing, taken = self.wanted - resident, self._taken()
        shortage = max(0, len(self.wanted) - (self.slots - self.tails))
        late_pool = len(self.queue) if self.blocked else shortage
        popped = self.missing & self.wanted & resident
        mapped = [stay for stay in self.stays if stay.prefetch != "wasted"]
        grids = [self.textures[t].grids[mip] for mip, t in {tile[:2] for tile in self.wanted}]
        self.totals.append(
            {
                "wanted": len(self.wanted),
                "resident": len(resident),
                "missing": len(missing),
                "requested": sum(stay.requested == self.frame for stay in self.stays),
                "loaded": sum(stay.start == self.frame for stay in mapped),
                "evicted": sum(stay.stop == self.frame for stay in mapped),
                "late_latency": len(missing & self.held.keys()),
                "late_bandwidth": len(self.queue) - late_pool,
                "late_pool": late_pool,
                "pop_in": len(popped),
                "pop_in_between_cuts": sum(self.since[tile] not in self.cuts for tile in popped),
                "ahead": len(self.ahead),
                "shortage": shortage,
                "used_bytes": len(taken) * 65536,
                "heap_bytes": len(self._heap_slots(taken)) * 65536,
                "whole_mip_bytes": (self.tails + sum(x * y for x, y in grids)) * 65536,
            }
        )
        self.missing = missing
        self.residents.append(resident)
        self.missings.append(missing)

    def time_to_sharp(self, frame):
        pending = set(self.missings[frame])
        for later, missing in enumerate(self.missings[frame:]):
            pending &= missing
            if not pending:
                return later
        return -1
